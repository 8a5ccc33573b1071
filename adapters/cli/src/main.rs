//! The `smitap` command.

fn main() {}
