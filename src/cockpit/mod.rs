pub async fn run(_: crate::config::Paths) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("x")
}
