fn main() -> std::process::ExitCode {
    backlot::main()
}
