//! The `smitap` command as a program of its own.

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_RUNTIME: extern "C" fn() = smitap_cli::before_runtime;

fn main() -> std::process::ExitCode {
    smitap_cli::main(std::env::args_os().collect())
}
