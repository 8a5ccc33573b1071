//! The formulas of a set or a sampler, ready to run on each read. Nothing here allocates.

use smitap_core::formula::{self, Register, Step, Value};
use smitap_core::{Reading, Status};

/// The driver hands out a table again for a few milliseconds, and a slow GPU's for longer. A result that
/// needs two different tables stands for this long before it gives way to `pending`.
const HOLD_NS: u64 = 250_000_000;

/// A derived event's place among the results.
pub(super) struct Output {
    pub slot: usize,
    pub register: Register,
    /// The register of how far the clock of its inputs' table has moved, if they have one.
    pub tick: Option<Register>,
    /// When it last saw a new table.
    pub fresh_ns: u64,
}

#[derive(Default)]
pub(crate) struct Program {
    pub(super) registers: Vec<Value>,
    /// Pairs of an input's number and its register.
    pub(super) loads: Vec<(usize, Register)>,
    pub(super) steps: Vec<Step>,
    /// Pairs of a register and the one that holds its previous value.
    pub(super) memories: Vec<(Register, Register)>,
    /// The register of the caller's clock, in ns.
    pub(super) now: Option<Register>,
    pub(super) outputs: Vec<Output>,
    /// Pairs of an input's number and a slot, for the events that are not derived.
    pub(super) copies: Vec<(usize, usize)>,
    pub(super) results: Vec<Reading>,
    /// For each register, whether an estimate went into it.
    pub(super) estimated: Vec<bool>,
}

impl Program {
    /// Whether a formula has `delta` or `rate`.
    pub fn remembers(&self) -> bool {
        !self.memories.is_empty()
    }

    /// The next reading is a first one again.
    pub fn forget(&mut self) {
        self.memories.iter().for_each(|&(_, memory)| self.registers[memory as usize] = Value::PENDING);
        self.results.fill(Reading::PENDING);
    }

    /// The readings of the events that were asked for, as of the last update.
    pub fn results(&self) -> &[Reading] {
        &self.results
    }

    /// Works out the results from one reading of the inputs.
    pub fn update(&mut self, inputs: &[Reading], now_ns: u64) -> &[Reading] {
        let (registers, mut any_estimate) = (&mut self.registers[..], false);
        for &(input, register) in &self.loads {
            registers[register as usize] = inputs[input].into();
            any_estimate |= inputs[input].status() == Status::Estimated;
        }
        if let Some(register) = self.now {
            registers[register as usize] = Value::Integer(now_ns as i64);
        }
        formula::run(&self.steps, registers);
        for &(register, memory) in &self.memories {
            registers[memory as usize] = registers[register as usize].remembered();
        }
        if any_estimate {
            self.follow_estimates(inputs);
        }
        for output in &mut self.outputs {
            let value = self.registers[output.register as usize];
            let estimated = any_estimate && self.estimated[output.register as usize];
            let mut reading = value.reading(if estimated { Status::Estimated } else { Status::Ok });
            if output.tick.is_none_or(|tick| self.registers[tick as usize] != Value::Integer(0)) {
                output.fresh_ns = now_ns;
            } else if reading.status() == Status::Undefined {
                let stands = now_ns.saturating_sub(output.fresh_ns) <= HOLD_NS;
                reading = if stands { self.results[output.slot] } else { Reading::PENDING };
            }
            self.results[output.slot] = reading;
        }
        self.copies.iter().for_each(|&(input, slot)| self.results[slot] = inputs[input]);
        &self.results
    }

    #[cold]
    fn follow_estimates(&mut self, inputs: &[Reading]) {
        for &(input, register) in &self.loads {
            self.estimated[register as usize] = inputs[input].status() == Status::Estimated;
        }
        for Step { operation, target } in &self.steps {
            self.estimated[*target as usize] =
                operation.operands.iter().any(|&operand| self.estimated[operand as usize]);
        }
    }
}
