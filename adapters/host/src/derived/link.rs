//! From the events that were asked for to the inputs that must be read, and one program for all the formulas.

use std::collections::HashMap;

use smitap_core::formula::{Node, Operation, Operator, Register, Step, Value};
use smitap_core::{Key, Metric, Reading, Scope, Selector, Status};

use super::definition::{Choice, Definition};
use super::program::{Output, Program};
use crate::route::{Reserve, Route, Router};
use crate::{Error, Event, Result, Smitap, Source};

/// With this many registers, a read takes milliseconds.
const MAX_REGISTERS: usize = 1 << 20;

/// What a set or a sampler needs in order to read some events.
pub(crate) struct Linked {
    /// Events of the catalog. Without a program they are those that were asked for.
    pub inputs: Vec<Event>,
    pub routes: Vec<Route>,
    /// For each event that was asked for.
    pub sources: Vec<&'static str>,
    pub program: Option<Box<Program>>,
}

/// What trying an event showed.
#[derive(Clone, Copy)]
struct Trial {
    /// False only if the GPU certainly lacks it; one that is asleep or busy may yet have it.
    possible: bool,
    exists: bool,
}

/// The clock by which a value changes.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    /// It does not change.
    None,
    /// It comes from one table of a device, which also holds this timestamp.
    Table(usize, Metric),
    Caller,
}

#[derive(Clone, Copy)]
struct Traits {
    clock: Clock,
    by_library: bool,
}

impl Traits {
    const CONSTANT: Self = Self { clock: Clock::None, by_library: false };

    fn join(self, other: Self) -> Self {
        let clock = match (self.clock, other.clock) {
            (Clock::None, clock) | (clock, Clock::None) => clock,
            (a, b) if a == b => a,
            _ => Clock::Caller,
        };
        Self { clock, by_library: self.by_library || other.by_library }
    }
}

/// What a register holds. Equal parts share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Integer(i64),
    /// The bits of a float.
    Real(u64),
    Missing(Status),
    Input(usize),
    Now,
    Previous(Register),
    Apply(Operation),
}

pub(crate) struct Linker<'a> {
    session: &'a Smitap,
    pub router: Router<'a>,
    trials: HashMap<Event, Trial>,
    inputs: Vec<Event>,
    routes: Vec<Route>,
    input_numbers: HashMap<Event, usize>,
    linked: HashMap<Event, Register>,
    parts: HashMap<Part, Register>,
    /// For each register.
    traits: Vec<Traits>,
    program: Program,
}

impl<'a> Linker<'a> {
    pub fn new(session: &'a Smitap) -> Self {
        Self {
            session,
            router: Router::new(&session.node),
            trials: HashMap::new(),
            inputs: Vec::new(),
            routes: Vec::new(),
            input_numbers: HashMap::new(),
            linked: HashMap::new(),
            parts: HashMap::new(),
            traits: Vec::new(),
            program: Program::default(),
        }
    }

    /// Whether a listing shows the event.
    pub fn exists(&mut self, event: &Event) -> bool {
        self.trial(event).exists
    }

    fn trial(&mut self, event: &Event) -> Trial {
        if let Some(trial) = self.trials.get(event) {
            return *trial;
        }
        let trial = match (event.key(), event.definition()) {
            (Some(key), _) => {
                let route = self.router.route(key, event.device());
                Trial { possible: route.reading.status() != Status::Unsupported, exists: route.exists(key) }
            }
            (_, definition) => definition
                .and_then(|definition| self.choose(definition, event.device()))
                .map_or(Trial { possible: false, exists: false }, |(_, trial)| trial),
        };
        self.trials.insert(event.clone(), trial);
        trial
    }

    /// The first alternative whose inputs the device has, or else the last.
    fn choose<'d>(&mut self, definition: &'d Definition, device: Option<usize>) -> Option<(&'d Choice, Trial)>
    where
        'a: 'd,
    {
        let session = self.session;
        let mut last = None;
        for choice in definition.choices(device.and_then(|device| session.devices()[device].arch.as_deref()))
        {
            let mut all = Trial { possible: true, exists: true };
            for input in &choice.inputs {
                let trial = self.place(definition, input, device).map(|input| self.trial(&input));
                all.possible &= trial.as_ref().is_ok_and(|trial| trial.possible);
                all.exists &= trial.is_ok_and(|trial| trial.exists);
            }
            last = Some((choice, all));
            if all.possible {
                break;
            }
        }
        last
    }

    /// An input of a formula that is worked out for `device`.
    fn place(
        &self,
        owner: &Definition,
        (input, selector): &(Event, Selector),
        device: Option<usize>,
    ) -> Result<Event> {
        Ok(input.on(match selector {
            Selector::Any => device.filter(|_| input.scope() != Scope::Node),
            _ => self.session.select(&format!("{} in {}", input.name(), owner.name), *selector)?.pop(),
        }))
    }

    /// Routes these events, which have been checked to be of this node.
    pub fn link(&mut self, events: &[Event]) -> Result<Linked> {
        let derives = events.iter().any(|event| event.key().is_none());
        let mut sources = Vec::new();
        for (slot, event) in events.iter().enumerate() {
            let by_library = match event.key() {
                Some(key) => {
                    let input = if derives { self.input(key, event) } else { self.new_input(key, event) };
                    self.program.copies.push((input, slot));
                    self.routes[input].source == Source::Amdsmi
                }
                None => self.output(event, slot)?.by_library || self.session.source() == Source::Amdsmi,
            };
            sources.push(self.session.origin(if by_library { Source::Amdsmi } else { Source::Sysfs }));
        }
        let mut program = std::mem::take(&mut self.program);
        program.results = vec![Reading::PENDING; events.len()];
        program.seen = vec![Reading::PENDING; self.inputs.len()];
        program.estimated = vec![false; program.registers.len()];
        (self.input_numbers, self.linked, self.parts, self.traits) = Default::default();
        let (inputs, routes) = (std::mem::take(&mut self.inputs), std::mem::take(&mut self.routes));
        Ok(Linked { inputs, routes, sources, program: derives.then(|| Box::new(program)) })
    }

    fn output(&mut self, event: &Event, slot: usize) -> Result<Traits> {
        let register = self.event(event)?;
        let traits = self.traits[register as usize];
        let from_table = event.spans_readings() && matches!(traits.clock, Clock::Table(..));
        let tick = from_table.then(|| self.elapsed_ns(traits.clock)).transpose()?;
        self.program.outputs.push(Output { slot, register, tick, held_until_ns: 0 });
        Ok(traits)
    }

    fn input(&mut self, key: Key, event: &Event) -> usize {
        self.input_numbers.get(event).copied().unwrap_or_else(|| {
            self.input_numbers.insert(event.clone(), self.inputs.len());
            self.new_input(key, event)
        })
    }

    fn new_input(&mut self, key: Key, event: &Event) -> usize {
        self.routes.push(self.router.route_for_reading(key, event.device()));
        self.inputs.push(event.clone());
        self.inputs.len() - 1
    }

    fn event(&mut self, event: &Event) -> Result<Register> {
        if let Some(register) = self.linked.get(event) {
            return Ok(*register);
        }
        let chosen = event
            .definition()
            .and_then(|definition| Some((definition, self.choose(definition, event.device())?.0)));
        let register = match (event.key(), chosen) {
            (Some(key), _) => {
                let input = self.input(key, event);
                let traits = Traits {
                    clock: self.clock_of(input),
                    by_library: self.routes[input].source == Source::Amdsmi,
                };
                self.add(Part::Input(input), traits)?
            }
            (None, Some((definition, choice))) => self.formula(definition, choice, event.device())?,
            (None, None) => self.add(Part::Missing(Status::Unsupported), Traits::CONSTANT)?,
        };
        self.linked.insert(event.clone(), register);
        Ok(register)
    }

    /// A timestamp counts only if the input's own query gives it, so that it costs no other.
    fn clock_of(&mut self, input: usize) -> Clock {
        let (request, device) = match &self.routes[input] {
            Route { live: Some((request, _)), device, .. } => (request, device),
            Route { reserve: Reserve::Later(_), .. } => return Clock::Caller,
            _ => return Clock::None,
        };
        let Some(device) = *device else { return Clock::Caller };
        let stamps = [Metric::FirmwareTimestamp, Metric::EnergyTimestamp];
        // A GPU that is asleep cannot be asked which it has. Those with a known energy unit have the firmware's.
        let skipped = usize::from(!self.session.devices()[device].counts_energy);
        let shares_query = |stamp: &Metric| {
            let route = self.router.route(Key::first_of(*stamp), Some(device));
            route.reading.status() != Status::Unsupported
                && route.live.is_some_and(|(other, _)| other == *request)
        };
        stamps
            .into_iter()
            .skip(skipped)
            .find(shares_query)
            .map_or(Clock::Caller, |stamp| Clock::Table(device, stamp))
    }

    fn formula(
        &mut self,
        definition: &Definition,
        choice: &Choice,
        device: Option<usize>,
    ) -> Result<Register> {
        let (mut inputs, mut registers) = (choice.inputs.iter(), Vec::<Register>::new());
        for node in &choice.code {
            let linked = |register: Register| registers[register as usize];
            let register = match *node {
                Node::Name(_) => {
                    let input = inputs.next().expect("each name has its input");
                    self.event(&self.place(definition, input, device)?)?
                }
                Node::Constant(Value::Integer(n)) => self.add(Part::Integer(n), Traits::CONSTANT)?,
                Node::Constant(Value::Real(x)) => self.add(Part::Real(x.to_bits()), Traits::CONSTANT)?,
                Node::Apply(Operation { operator, operands }) => {
                    self.apply(operator, operands.map(linked))?
                }
                Node::Previous(of) => self.previous(linked(of))?,
                Node::Seconds => {
                    let change =
                        registers.last().map_or(Traits::CONSTANT, |change| self.traits[*change as usize]);
                    let (elapsed, second) = (
                        self.elapsed_ns(change.clock)?,
                        self.add(Part::Integer(1_000_000_000), Traits::CONSTANT)?,
                    );
                    self.apply(Operator::Divide, [elapsed, second, second])?
                }
                // `None`. The other nodes are refused when definitions are loaded.
                _ => self.add(Part::Missing(Status::Undefined), Traits::CONSTANT)?,
            };
            registers.push(register);
        }
        Ok(registers.pop().expect("a formula has a node"))
    }

    /// The time between the previous reading and this one.
    fn elapsed_ns(&mut self, clock: Clock) -> Result<Register> {
        let now = match clock {
            Clock::Table(device, stamp) => self.event(&Event::new(Key::first_of(stamp), Some(device)))?,
            Clock::None | Clock::Caller => {
                self.add(Part::Now, Traits { clock: Clock::Caller, by_library: false })?
            }
        };
        let previous = self.previous(now)?;
        self.apply(Operator::Subtract, [now, previous, previous])
    }

    fn previous(&mut self, of: Register) -> Result<Register> {
        self.add(Part::Previous(of), self.traits[of as usize])
    }

    fn apply(&mut self, operator: Operator, operands: [Register; 3]) -> Result<Register> {
        let traits = operands
            .iter()
            .map(|operand| self.traits[*operand as usize])
            .fold(Traits::CONSTANT, Traits::join);
        self.add(Part::Apply(Operation { operator, operands }), traits)
    }

    fn add(&mut self, part: Part, traits: Traits) -> Result<Register> {
        if let Some(register) = self.parts.get(&part) {
            return Ok(*register);
        }
        let program = &mut self.program;
        if program.registers.len() >= MAX_REGISTERS {
            return Err(Error::Option(format!("the formulas of a set have at most {MAX_REGISTERS} terms")));
        }
        let register = program.registers.len() as Register;
        let mut value = Value::PENDING;
        match part {
            Part::Integer(n) => value = Value::Integer(n),
            Part::Real(bits) => value = Value::Real(f64::from_bits(bits)),
            Part::Missing(status) => value = Value::Missing(status),
            Part::Input(input) => program.loads.push((input, register)),
            Part::Now => program.now = Some(register),
            Part::Previous(of) => program.memories.push((of, register)),
            Part::Apply(operation) => program.steps.push(Step { operation, target: register }),
        }
        program.registers.push(value);
        self.traits.push(traits);
        self.parts.insert(part, register);
        Ok(register)
    }
}
