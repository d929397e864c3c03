//! The `oneseat` command.

fn main() -> std::process::ExitCode {
    oneseat::cli::main()
}
