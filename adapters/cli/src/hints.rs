//! An error as the command prints it. The library names variables, and the command has an option for each.

/// Words of the library's messages, and what the command says in their place.
const HINTS: [(&str, &str); 9] = [
    ("use SMITAP_SIM=mi300x", "use --sim mi300x or SMITAP_SIM=mi300x"),
    ("SMITAP_SOURCE=sysfs needs", "--source sysfs needs"),
    ("; SMITAP_GPUS overrides", "; --gpus or SMITAP_GPUS overrides"),
    ("as in SMITAP_GPUS=0", "as in --gpus 0 or SMITAP_GPUS=0"),
    (":device= or SMITAP_GPUS", ":device=, --gpus or SMITAP_GPUS"),
    ("give a summary as JSON", "give a summary as JSON with --format json"),
    ("give a summary as CSV", "give a summary as CSV with --format csv"),
    ("smitap report can draw", "smitap report --plot can draw"),
    ("smitap: defines:", "smitap: --define:"),
];

/// The message with each of its causes, once.
pub fn message(error: &anyhow::Error) -> String {
    let mut text = String::from("smitap");
    for cause in error.chain().map(ToString::to_string) {
        if !text.ends_with(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    with_options(text)
}

/// A text of the library's, with the command's options named in it.
pub fn with_options(text: String) -> String {
    HINTS.iter().fold(text, |text, (library, command)| text.replace(library, command))
}
