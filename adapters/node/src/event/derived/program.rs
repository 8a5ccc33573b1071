//! The formulas of a set or a sampler, ready to run on each read. Nothing here allocates.

use smitap_core::formula::{self, Instruction, Register, Value};
use smitap_core::{Reading, Status};

/// The driver hands out a table again for a few milliseconds, and a slow GPU's for longer. A result that
/// needs two different tables stands for this long before it gives way to `pending`.
const HOLD_NS: u64 = 250_000_000;

/// A derived event's place among the results.
pub(super) struct ResultSlot {
    pub slot: usize,
    pub register: Register,
    /// If its inputs come from one table, the register with the time between that table and the previous one.
    pub tick: Option<Register>,
    /// While that clock stands still no new result can be worked out, and the last one is repeated until this time.
    pub held_until_ns: u64,
}

#[derive(Default)]
pub struct Program {
    pub(super) registers: Vec<Value>,
    /// Pairs of an input's number and its register.
    pub(super) loads: Vec<(usize, Register)>,
    pub(super) steps: Vec<Instruction>,
    /// Pairs of a register and the one that holds its previous value.
    pub(super) memories: Vec<(Register, Register)>,
    /// The register of the caller's clock, in ns.
    pub(super) now: Option<Register>,
    pub(super) outputs: Vec<ResultSlot>,
    /// Pairs of an input's number and a slot, for the events that are not derived.
    pub(super) copies: Vec<(usize, usize)>,
    pub(super) results: Vec<Reading>,
    /// For each register, whether an estimate went into it.
    pub(super) estimated: Vec<bool>,
    /// The inputs of the last update.
    pub(super) seen: Vec<Reading>,
    /// Until when those same inputs would give the same results again.
    pub(super) settled_until_ns: u64,
}

impl Program {
    /// Whether a formula has `delta` or `rate`.
    pub fn remembers(&self) -> bool {
        !self.memories.is_empty()
    }

    /// Drops the previous values of `delta` and `rate`, which are then `pending` for one update.
    pub fn forget(&mut self) {
        self.memories.iter().for_each(|&(_, memory)| self.registers[memory as usize] = Value::PENDING);
        self.results.fill(Reading::PENDING);
        self.settled_until_ns = 0;
    }

    /// The readings of the events that were asked for, as of the last update.
    pub fn results(&self) -> &[Reading] {
        &self.results
    }

    /// How many registers it has.
    pub fn register_count(&self) -> usize {
        self.registers.len()
    }

    /// Gives each result the time of its oldest input. `registers` is room for one time for each register.
    pub fn date_results(
        &self,
        now_ns: u64,
        input_time: impl Fn(usize) -> u64,
        registers: &mut [u64],
        results: &mut [u64],
    ) {
        registers.fill(now_ns);
        self.loads.iter().for_each(|&(input, register)| registers[register as usize] = input_time(input));
        for Instruction { operation, target } in &self.steps {
            let operands = operation.operands.iter().map(|&operand| registers[operand as usize]);
            registers[*target as usize] = operands.fold(now_ns, u64::min);
        }
        self.outputs.iter().for_each(|output| results[output.slot] = registers[output.register as usize]);
        self.copies.iter().for_each(|&(input, slot)| results[slot] = input_time(input));
    }

    /// The results for one reading of the inputs. Most reads in a loop see the same table as the last.
    #[inline]
    pub fn update(&mut self, inputs: &[Reading], now_ns: u64) -> &[Reading] {
        if now_ns >= self.settled_until_ns || inputs != self.seen {
            self.work_out(inputs, now_ns);
        }
        &self.results
    }

    fn work_out(&mut self, inputs: &[Reading], now_ns: u64) {
        self.seen.copy_from_slice(inputs);
        let (registers, mut any_estimate) = (&mut self.registers[..], false);
        for &(input, register) in &self.loads {
            registers[register as usize] = inputs[input].into();
            any_estimate |= inputs[input].status() == Status::Estimated;
        }
        if let Some(register) = self.now {
            registers[register as usize] = Value::Integer(now_ns as i64);
        }
        formula::run(&self.steps, registers);
        // If no memory changes, the same inputs lead to the same results for as long as those may be held.
        let mut settled_until_ns = u64::MAX;
        for &(register, memory) in &self.memories {
            let value = registers[register as usize].remembered();
            if registers[memory as usize] != value {
                (registers[memory as usize], settled_until_ns) = (value, 0);
            }
        }
        if any_estimate {
            self.follow_estimates(inputs);
        }
        for output in &mut self.outputs {
            let (value, result) = (self.registers[output.register as usize], &mut self.results[output.slot]);
            let estimated = any_estimate && self.estimated[output.register as usize];
            if output.tick.is_none_or(|tick| self.registers[tick as usize] != Value::Integer(0)) {
                output.held_until_ns = now_ns + HOLD_NS;
            } else if value == Value::UNDEFINED {
                if now_ns < output.held_until_ns {
                    settled_until_ns = settled_until_ns.min(output.held_until_ns);
                    if estimated {
                        *result = result.value().map_or(*result, Reading::estimated);
                    }
                } else {
                    *result = Reading::PENDING;
                }
                continue;
            }
            *result = value.reading(if estimated { Status::Estimated } else { Status::Ok });
        }
        self.copies.iter().for_each(|&(input, slot)| self.results[slot] = inputs[input]);
        self.settled_until_ns = if self.now.is_some() { 0 } else { settled_until_ns };
    }

    #[cold]
    fn follow_estimates(&mut self, inputs: &[Reading]) {
        for &(input, register) in &self.loads {
            self.estimated[register as usize] = inputs[input].status() == Status::Estimated;
        }
        for Instruction { operation, target } in &self.steps {
            self.estimated[*target as usize] =
                operation.operands.iter().any(|&operand| self.estimated[operand as usize]);
        }
    }
}
