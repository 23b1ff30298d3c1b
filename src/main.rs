fn main() -> std::process::ExitCode {
    siltline::main()
}
