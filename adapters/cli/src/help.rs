//! The first page of `--help`, on which the commands are grouped by what they are for.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Measure a program", &["stat", "record", "report", "compare", "export"]),
    ("Look at the GPUs", &["top", "ps", "devices", "list", "read", "watch"]),
    ("Run a node", &["health", "job", "serve", "write", "doctor"]),
    ("Work with rocprofiler's files", &["metrics"]),
    ("Set up", &["completions", "man"]),
];

/// Gives the command a page with these groups, as clap itself has only one heading for all commands.
pub fn grouped(command: Command) -> Command {
    let (header, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut page = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        let _ = writeln!(page, "{header}{title}:{header:#}");
        for inner in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = inner.get_about().cloned().unwrap_or_default();
            let _ = writeln!(page, "  {literal}{:13}{literal:#}{about}", inner.get_name());
        }
        page.push('\n');
    }
    command.help_template(format!("{page}{header}Options:{header:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_on_the_page_once() {
        let page = grouped(crate::Cli::command()).render_help().to_string();
        for command in crate::Cli::command().get_subcommands() {
            assert_eq!(page.matches(&format!("\n  {} ", command.get_name())).count(), 1, "{command}");
        }
        assert!(page.contains("Measure a program:\n  stat ") && page.contains("--sim"), "{page}");
    }
}
