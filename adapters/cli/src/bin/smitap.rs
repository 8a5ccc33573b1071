//! The `smitap` command as a program of its own.

fn main() -> std::process::ExitCode {
    smitap_cli::main(std::env::args_os().collect())
}
