//! The `ipusim` command.

fn main() -> std::process::ExitCode {
    ipusim::cli::main()
}
