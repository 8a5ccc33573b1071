//! From the events that were asked for to the inputs that must be read, and one program for all the formulas.

use std::collections::HashMap;

use smitap_core::formula::{Instruction, Operation, Operator, Register, Term};
use smitap_core::{Key, Metric, Reading, Status};

use super::graph::{Graph, Part};
use super::prober::{DERIVES, Prober};
use super::program::{Program, ResultSlot};
use crate::error::{Error, Result};
use crate::event::{Choice, Event};
use crate::source::node::{Node, Source};
use crate::source::route::Route;

/// The most registers of a program. With this many, a read takes milliseconds.
const MAX_REGISTERS: Register = 1 << 20;

/// What a set or a sampler needs in order to read some events.
pub struct Linked {
    /// Events of the catalog. Without a program they are those that were asked for.
    pub inputs: Vec<Event>,
    pub routes: Vec<Route>,
    /// The source of each event that was asked for.
    pub sources: Vec<&'static str>,
    pub program: Option<Box<Program>>,
}

/// The clock by which a value changes.
#[derive(Clone, Copy, PartialEq)]
enum RateClock {
    /// It does not change.
    None,
    /// It comes from one table of a device, which also holds this timestamp.
    Table(usize, Metric),
    Caller,
}

#[derive(Clone, Copy)]
struct Traits {
    clock: RateClock,
    by_library: bool,
}

impl Traits {
    const CONSTANT: Self = Self { clock: RateClock::None, by_library: false };

    fn join(self, other: Self) -> Self {
        let clock = match (self.clock, other.clock) {
            (RateClock::None, clock) | (clock, RateClock::None) => clock,
            (a, b) if a == b => a,
            _ => RateClock::Caller,
        };
        Self { clock, by_library: self.by_library || other.by_library }
    }
}

/// The parts that only derived events have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Own {
    Input(usize),
    Now,
    Previous(Register),
}

pub(crate) struct Linker<'a> {
    node: &'a Node,
    pub prober: Prober<'a>,
    inputs: Vec<Event>,
    routes: Vec<Route>,
    input_numbers: HashMap<Event, usize>,
    linked: HashMap<Event, Register>,
    graph: Graph<Own, Traits>,
    program: Program,
}

impl<'a> Linker<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self {
            node,
            prober: Prober::new(node),
            inputs: Vec::new(),
            routes: Vec::new(),
            input_numbers: HashMap::new(),
            linked: HashMap::new(),
            graph: Graph::default(),
            program: Program::default(),
        }
    }

    /// Routes these events, which have been checked to be of this node.
    pub fn link(&mut self, events: &[Event]) -> Result<Linked> {
        let derives = DERIVES && events.iter().any(|event| event.key().is_none());
        let mut sources = Vec::new();
        for (slot, event) in events.iter().enumerate() {
            let by_library = match event.key() {
                Some(key) => {
                    let input = if derives { self.input(key, event) } else { self.new_input(key, event) };
                    self.program.copies.push((input, slot));
                    self.routes[input].source == Source::Amdsmi
                }
                None if !DERIVES => return Err(Error::missing_feature(event.name(), "derived")),
                None => self.output(event, slot)?.by_library || self.node.source == Source::Amdsmi,
            };
            sources.push(self.node.origin(if by_library { Source::Amdsmi } else { Source::Sysfs }));
        }
        let program = self.take_program(events.len());
        (self.input_numbers, self.linked) = Default::default();
        let (inputs, routes) = (std::mem::take(&mut self.inputs), std::mem::take(&mut self.routes));
        Ok(Linked { inputs, routes, sources, program: derives.then(|| Box::new(program)) })
    }

    fn output(&mut self, event: &Event, slot: usize) -> Result<Traits> {
        let register = self.event(event)?;
        let traits = self.graph.traits(register);
        let from_table = event.spans_readings() && matches!(traits.clock, RateClock::Table(..));
        let tick = from_table.then(|| self.elapsed_ns(traits.clock)).transpose()?;
        self.program.outputs.push(ResultSlot { slot, register, tick, held_until_ns: 0 });
        Ok(traits)
    }

    fn input(&mut self, key: Key, event: &Event) -> usize {
        self.input_numbers.get(event).copied().unwrap_or_else(|| {
            self.input_numbers.insert(event.clone(), self.inputs.len());
            self.new_input(key, event)
        })
    }

    fn new_input(&mut self, key: Key, event: &Event) -> usize {
        self.routes.push(self.prober.router.route_for_reading(key, event.device()));
        self.inputs.push(event.clone());
        self.inputs.len() - 1
    }

    /// Links an event, after its inputs and theirs. A list takes the place of recursion, to save stack.
    fn event(&mut self, event: &Event) -> Result<Register> {
        let mut waiting = vec![event.clone()];
        while let Some(next) = waiting.pop() {
            let register = match (next.key(), next.definition()) {
                _ if self.linked.contains_key(&next) => continue,
                (Some(key), _) => {
                    let input = self.input(key, &next);
                    self.add(Part::Own(Own::Input(input)))?
                }
                (None, definition) => {
                    self.prober.probe(&next);
                    match definition.zip(self.prober.choose(&next).unwrap_or_default()) {
                        None => self.add(Part::Missing(Status::Unsupported))?,
                        Some((definition, (choice, _))) => {
                            let placed = choice
                                .inputs
                                .iter()
                                .map(|input| self.prober.place(definition, input, next.device()));
                            let inputs: Vec<_> = placed.collect::<Result<_>>()?;
                            if !inputs.iter().all(|input| self.linked.contains_key(input)) {
                                waiting.push(next);
                                waiting.extend(inputs.into_iter().rev());
                                continue;
                            }
                            self.formula(choice, &inputs)?
                        }
                    }
                }
            };
            self.linked.insert(next, register);
        }
        Ok(self.linked[event])
    }

    /// The clock that dates an input. A table's timestamp is used only if the input's own query gives it, so that a rate
    /// needs no extra read of the driver.
    fn clock_of(&mut self, input: usize) -> RateClock {
        let (request, device) = match &self.routes[input] {
            Route { live: Some((request, _)), device, .. } => (request, device),
            Route { deferred: Some(_), .. } => return RateClock::Caller,
            _ => return RateClock::None,
        };
        let Some(device) = *device else { return RateClock::Caller };
        let stamps = [Metric::FirmwareTimestamp, Metric::EnergyTimestamp];
        // A sleeping GPU cannot be asked which timestamps it has, so this goes by its model: only GPUs whose energy unit is
        // known have the firmware's.
        let skipped = usize::from(!self.node.devices[device].counts_energy);
        let shares_query = |stamp: &Metric| {
            let route = self.prober.router.route(Key::first_of(*stamp), Some(device));
            route.reading.status() != Status::Unsupported
                && route.live.is_some_and(|(other, _)| other == *request)
        };
        stamps
            .into_iter()
            .skip(skipped)
            .find(shares_query)
            .map_or(RateClock::Caller, |stamp| RateClock::Table(device, stamp))
    }

    /// Adds a formula's terms to the graph, and gives the register of its result. Its `inputs` must be linked already.
    fn formula(&mut self, choice: &Choice, inputs: &[Event]) -> Result<Register> {
        let (mut inputs, mut registers) = (inputs.iter(), Vec::<Register>::new());
        for node in &choice.code {
            let register = match *node {
                Term::Name(_) => self.linked[inputs.next().expect("each name has its input")],
                Term::Previous(of) => self.previous(registers[of as usize])?,
                Term::Seconds => {
                    let change =
                        registers.last().map_or(Traits::CONSTANT, |change| self.graph.traits(*change));
                    let (elapsed, second) =
                        (self.elapsed_ns(change.clock)?, self.add(Part::Integer(1_000_000_000))?);
                    self.apply(Operator::Divide, [elapsed, second, second])?
                }
                // The terms of rocprofiler's formulas are refused when definitions are loaded.
                term => self.add(Part::of(term, &registers))?,
            };
            registers.push(register);
        }
        Ok(registers.pop().expect("a formula has a node"))
    }

    /// The time between the previous reading and this one.
    fn elapsed_ns(&mut self, clock: RateClock) -> Result<Register> {
        let now = match clock {
            RateClock::Table(device, stamp) => self.event(&Event::new(Key::first_of(stamp), Some(device)))?,
            RateClock::None | RateClock::Caller => self.add(Part::Own(Own::Now))?,
        };
        let previous = self.previous(now)?;
        self.apply(Operator::Subtract, [now, previous, previous])
    }

    fn previous(&mut self, of: Register) -> Result<Register> {
        self.add(Part::Own(Own::Previous(of)))
    }

    fn apply(&mut self, operator: Operator, operands: [Register; 3]) -> Result<Register> {
        self.add(Part::Apply(Operation { operator, operands }))
    }

    fn add(&mut self, part: Part<Own>) -> Result<Register> {
        let traits = match part {
            Part::Own(Own::Input(input)) => Traits {
                clock: self.clock_of(input),
                by_library: self.routes[input].source == Source::Amdsmi,
            },
            Part::Own(Own::Now) => Traits { clock: RateClock::Caller, by_library: false },
            Part::Own(Own::Previous(of)) => self.graph.traits(of),
            Part::Apply(Operation { operands, .. }) => operands
                .map(|operand| self.graph.traits(operand))
                .into_iter()
                .fold(Traits::CONSTANT, Traits::join),
            _ => Traits::CONSTANT,
        };
        let too_many = || Error::Option(format!("the formulas of a set have at most {MAX_REGISTERS} terms"));
        Some(self.graph.add(part, traits)).filter(|register| *register < MAX_REGISTERS).ok_or_else(too_many)
    }

    /// Takes the program that has been built for so many events.
    fn take_program(&mut self, events: usize) -> Program {
        let (mut program, graph) = (std::mem::take(&mut self.program), std::mem::take(&mut self.graph));
        for (register, (part, _)) in (0..).zip(graph.parts) {
            match part {
                Part::Own(Own::Input(input)) => program.loads.push((input, register)),
                Part::Own(Own::Now) => program.now = Some(register),
                Part::Own(Own::Previous(of)) => program.memories.push((of, register)),
                Part::Apply(operation) => program.steps.push(Instruction { operation, target: register }),
                _ => {}
            }
        }
        Program {
            results: vec![Reading::PENDING; events],
            seen: vec![Reading::PENDING; self.inputs.len()],
            estimated: vec![false; graph.registers.len()],
            registers: graph.registers,
            ..program
        }
    }
}
