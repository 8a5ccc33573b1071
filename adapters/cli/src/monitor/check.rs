//! The result of one check.

use smitap_trace::rules::Grade;

use crate::render::text::ranges;

pub struct Check {
    /// None for a check of the whole node.
    pub device: Option<usize>,
    pub name: &'static str,
    pub grade: Grade,
    pub text: String,
    /// The event for want of which the grade is unknown. Only `health` asks why it is missing, which may start AMD SMI.
    pub lacks: Option<&'static str>,
}

impl Check {
    pub fn new(device: Option<usize>, name: &'static str, (grade, text): (Grade, String)) -> Self {
        Self { device, name, grade, text, lacks: None }
    }
}

/// Checks that have the same result on several GPUs.
pub struct Alike<'a> {
    pub check: &'a Check,
    pub devices: Vec<usize>,
}

/// Each distinct result once, the worst first.
pub fn grouped<'a>(checks: impl Iterator<Item = &'a Check>) -> Vec<Alike<'a>> {
    let mut groups = Vec::<Alike>::new();
    for check in checks {
        match groups
            .iter_mut()
            .find(|group| (group.check.name, &group.check.text) == (check.name, &check.text))
        {
            Some(group) => group.devices.extend(check.device),
            None => groups.push(Alike { check, devices: check.device.into_iter().collect() }),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.check.grade));
    groups
}

impl Alike<'_> {
    /// A failure or a warning in one line.
    pub fn message(&self) -> String {
        let Check { name, grade, text, .. } = self.check;
        let place = if self.devices.is_empty() {
            String::new()
        } else {
            format!(" on GPU {}", ranges(&self.devices))
        };
        format!("{name} {}{place}: {text}", if *grade == Grade::Fail { "failed" } else { "warns" })
    }
}
