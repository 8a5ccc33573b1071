//! Reads rocprofv3's table of kernels, and the table of agents that it writes beside that.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use smitap_core::formula::Value;

use super::profiles::{Agent, Kind, ProfiledCall, Profiles, labelled_number};
use crate::sheet::Sheet;

pub const WAY_TO_A_TABLE: &str = "give the kernel_trace.csv that rocpd convert -i FILE.db --output-format csv \
    makes from the database of rocprofv3 --kernel-trace";

pub fn read(profiles: &mut Profiles, path: &Path, input: impl Read, next_record: &dyn Fn()) -> Result<()> {
    let mut sheet = Sheet::new(path, input)?;
    if sheet.column("Counter_Name")?.is_some() {
        bail!("{}: this table has a row for each counter; {WAY_TO_A_TABLE}", path.display());
    }
    let [name, agent, start, end] =
        columns(&sheet, ["Kernel_Name", "Agent_Id", "Start_Timestamp", "End_Timestamp"])?;
    let stream = sheet.column("Stream_Id")?.or(sheet.column("Queue_Id")?);
    // With `--agent-index type-relative` an agent is `GPU 0`, and otherwise `Agent 4`.
    let mut counts_gpus = false;
    while sheet.next_row()? {
        next_record();
        let label = sheet.text(agent);
        counts_gpus |= label.get(..3).is_some_and(|word| word.eq_ignore_ascii_case("GPU"));
        let call = ProfiledCall {
            kind: Kind::Kernel,
            name: sheet.text(name),
            gpu: labelled_number(&label)
                .ok_or_else(|| sheet.error(format!("'{label}' is not an Agent_Id")))?,
            stream: stream.and_then(|stream| whole(&sheet, stream).ok()).unwrap_or(0),
            begin_ns: whole(&sheet, start)?,
            end_ns: whole(&sheet, end)?,
        };
        profiles.add(call).map_err(|error| sheet.error(error))?;
    }
    if let Some(agents) = agents_beside(path) {
        profiles.current().agents = read_agents(&agents, counts_gpus)?;
    }
    Ok(())
}

fn agents_beside(kernels: &Path) -> Option<PathBuf> {
    let (prefix, _) = kernels.file_name()?.to_str()?.rsplit_once("kernel_trace")?;
    Some(kernels.with_file_name(format!("{prefix}agent_info.csv"))).filter(|path| path.is_file())
}

fn read_agents(path: &Path, counts_gpus: bool) -> Result<Vec<Agent>> {
    let mut sheet = Sheet::open(path)?;
    let [node, kind, domain, location] = columns(&sheet, ["Node_Id", "Agent_Type", "Domain", "Location_Id"])?;
    let logical_node = sheet.column("Logical_Node_Id")?.unwrap_or(node);
    let (mut agents, mut count) = (Vec::new(), 0);
    while sheet.next_row()? {
        if !sheet.text(kind).eq_ignore_ascii_case("GPU") {
            continue;
        }
        // The table of kernels does not say which of the two numbers `--agent-index` has chosen.
        let numbers =
            if counts_gpus { [count; 2] } else { [whole(&sheet, node)?, whole(&sheet, logical_node)?] };
        let (domain, location) = (whole(&sheet, domain)?, whole(&sheet, location)?);
        agents.extend(numbers.map(|gpu| Agent { gpu, domain, location }));
        count += 1;
    }
    Ok(agents)
}

fn columns<const N: usize>(sheet: &Sheet<impl Read>, names: [&str; N]) -> Result<[usize; N]> {
    let mut columns = [0; N];
    for (column, name) in columns.iter_mut().zip(names) {
        *column = sheet.column(name)?.with_context(|| {
            format!(
                "{}: there is no column {name}; {WAY_TO_A_TABLE}, or PyTorch's JSON",
                sheet.path.display()
            )
        })?;
    }
    Ok(columns)
}

fn whole(sheet: &Sheet<impl Read>, column: usize) -> Result<u64> {
    match sheet.number(column)? {
        Value::Integer(number) if number >= 0 => Ok(number as u64),
        // Below 2^53, a float has lost no digit.
        Value::Real(number) if number.fract() == 0.0 && (0.0..9e15).contains(&number) => Ok(number as u64),
        _ => Err(sheet.refusal(column, "is not a whole number from 0 up")),
    }
}
