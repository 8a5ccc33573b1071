//! The command line that a recording keeps. Traces get passed around, so whatever looks like a secret is left out.

use std::ffi::OsStr;

use smitap_node::os::env::variable;

/// Stands for the rest of an argument, from where a secret begins.
const HIDDEN: &str = "***";
/// A command with more than this, as from a shell's pattern, is cut. Every rank's trace holds a copy.
const MAX_BYTES: usize = 1 << 16;
/// The ends of the names of options and variables that hold a secret. `--max-tokens` and `--tokenizer` have none.
const NAME_ENDS: [&str; 11] = [
    "token",
    "key",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "signature",
];
/// The same, but too short to be trusted unless they are a whole part of the name, as in `DB_PASS`.
const NAME_PARTS: [&str; 5] = ["pass", "pw", "pwd", "auth", "sig"];
/// Words that a secret follows although they are no option, as in `wandb login KEY`.
const LEAD_INS: [&str; 2] = ["login", "bearer"];
/// Commands that take a password after an option whose name does not tell, as in `mysql -pSECRET`.
const PLAIN_OPTIONS: [(&str, &str); 8] = [
    ("mysql", "-p"),
    ("mysqldump", "-p"),
    ("sshpass", "-p"),
    ("login", "-p"),
    ("7z", "-p"),
    ("redis-cli", "-a"),
    ("curl", "-u"),
    ("curl", "--user"),
];
/// How the access tokens of some common services begin, and the least length of such a token.
const TOKEN_STARTS: [&str; 9] = ["hf_", "sk-", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "AKIA", "eyJ"];
const TOKEN_BYTES: usize = 20;

/// The words of a command without their secrets. With `SMITAP_ARGV=0`, only the program is kept.
pub fn without_secrets(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<String> {
    let count = if variable("SMITAP_ARGV").is_some_and(|value| value == "0") { 1 } else { usize::MAX };
    let (mut kept, mut bytes, mut is_secret, mut options) = (Vec::new(), 0, false, Vec::new());
    for word in words.into_iter().take(count) {
        let word = word.as_ref().to_string_lossy();
        bytes += word.len() + 1;
        if bytes > MAX_BYTES {
            kept.push("...".into());
            break;
        }
        let start =
            if is_secret && !word.starts_with("--") { Some(0) } else { secret_start(&word, &mut options) };
        is_secret = word.chars().all(is_in_name) && precedes_secret(&word, &options);
        kept.push(start.map_or_else(|| word.to_string(), |start| format!("{}{HIDDEN}", &word[..start])));
    }
    kept
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    NAME_ENDS.iter().any(|end| name.ends_with(end))
        || name.rsplit(['_', '-']).next().is_some_and(|part| NAME_PARTS.contains(&part))
}

/// Whether the next word after this one is a secret.
fn precedes_secret(word: &str, options: &[&str]) -> bool {
    word.starts_with('-') && names_secret(word)
        || options.contains(&word)
        || LEAD_INS.iter().any(|own| word.eq_ignore_ascii_case(own))
}

/// Where the first secret in an argument begins. The argument may be a whole script, a URL or JSON, so where the
/// secret ends cannot be known. `options` gathers the [`PLAIN_OPTIONS`] of the commands that have been named.
fn secret_start(argument: &str, options: &mut Vec<&str>) -> Option<usize> {
    let mut end = 0;
    loop {
        let start = end + argument[end..].find(is_in_name)?;
        end =
            argument[start..].find(|next| !is_in_name(next)).map_or(argument.len(), |length| start + length);
        let (name, rest) = (&argument[start..end], &argument[end..]);
        for (command, option) in PLAIN_OPTIONS {
            options.extend((command == name && !options.contains(&option)).then_some(option));
        }
        let attached = options.iter().find_map(|option| argument[start..].strip_prefix(option));
        let attached = attached.filter(|value| !value.is_empty() && !value.starts_with(char::is_whitespace));
        let is_token = name.len() >= TOKEN_BYTES
            && TOKEN_STARTS.iter().any(|own| name.starts_with(own))
            && name.contains(|letter: char| letter.is_ascii_uppercase());
        let address = rest.strip_prefix("://").filter(|address| {
            address.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@'))
        });
        let assigned = rest.trim_start_matches(['"', '\'', '\\', ' ']).strip_prefix(['=', ':']);
        let secret = (is_token.then(|| &argument[start..]).or(address).or(attached))
            .or(assigned.filter(|_| names_secret(name)))
            .or(rest.strip_prefix(char::is_whitespace).filter(|_| precedes_secret(name, options)));
        if let Some(secret) = secret {
            return Some(argument.len() - secret.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_left_out_and_all_else_stays() {
        for (given, expected) in [
            ("train.py|--max-tokens|512|--tokenizer=gpt2|--bypass|é|hf_checkpoints_of_last_week", None),
            ("get|https://example.org/a@b|--use-auth-token|--lr|3e-4|", None),
            ("a|--hub_token|abc|--seed|1", Some("a|--hub_token|***|--seed|1")),
            ("a|--password=b c|--apiKey|-x", Some("a|--password=***|--apiKey|***")),
            ("env|DB_PASS=x|wandb.api_key=y|a", Some("env|DB_PASS=***|wandb.api_key=***|a")),
            ("sh|-c|cd x && a --token 'b c'", Some("sh|-c|cd x && a --token ***")),
            ("a|postgres://me:pw@db/x|http://h/?a=1&sig=2", Some("a|postgres://***|http://h/?a=1&sig=***")),
            (r#"a|{"lr": 1, "secret": "x"}"#, Some(r#"a|{"lr": 1, "secret":***"#)),
            ("curl|-H|Authorization: Bearer x", Some("curl|-H|Authorization:***")),
            ("srun|-p|gpu|llama|-p|hello|-u", None),
            ("/usr/bin/sshpass|-p|x|ssh|h", Some("/usr/bin/sshpass|-p|***|ssh|h")),
            ("sh|-c|mysql -u me -p$x db", Some("sh|-c|mysql -u me -p***")),
            ("curl|-u|me:x|--user=me:x|h", Some("curl|-u|***|--user***|h")),
            ("docker|login|-p|x|r", Some("docker|login|***|***|r")),
            ("wandb|login|0123|hf_aBcDeFgHiJkLmNoPqRsTuV", Some("wandb|login|***|***")),
        ] {
            assert_eq!(without_secrets(given.split('|')).join("|"), expected.unwrap_or(given));
        }
    }

    #[test]
    fn a_very_long_command_is_cut() {
        let kept = without_secrets(std::iter::repeat_n("1234567", 100_000));
        assert_eq!((kept.len(), &kept[8192][..]), (8193, "..."));
    }
}
