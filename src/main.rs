fn main() -> std::process::ExitCode {
    (rdma_agent::main() as u8).into()
}
