//! The `ipusim` command.

#[global_allocator]
static ALLOCATOR: ipusim::cli::Allocator = ipusim::cli::Allocator;

fn main() -> std::process::ExitCode {
    ipusim::cli::main()
}
