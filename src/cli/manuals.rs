//! The man page and shell completions, which `package` puts into a package.

use super::Cli;
use crate::package::Manuals;
use crate::types::{Context, Result, paths};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{self, Write};

const FILES: &str = "\
.SH FILES
.TP
/etc/rdma\\-agent/config.toml
The configuration. \\fBsystemctl reload rdma_agent\\fR makes the service read it again.
.TP
/var/lib/rdma\\-agent
Journal, trusted root, package cache, backups and history.
.TP
/var/log/rdma/rdma_cc_tool.log
Decisions on congestion control.
";

/// Every command on the one page, so that `man rdma-agent` can be searched.
fn describe_commands(command: &Command, path: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for sub in command
        .get_subcommands()
        .filter(|sub| sub.get_name() != "help")
    {
        let path = format!("{path} {}", sub.get_name());
        if !sub.has_subcommands() {
            let man = Man::new(sub.clone().disable_help_flag(true));
            let mut section = Vec::new();
            man.render_description_section(&mut section)?;
            man.render_options_section(&mut section)?;
            writeln!(page, ".SS \"{}\"", path.replace('-', "\\-"))?;
            let is_body = |line: &&str| {
                ![".SH", ".ie", ".el"]
                    .iter()
                    .any(|request| line.starts_with(request))
            };
            String::from_utf8_lossy(&section)
                .lines()
                .filter(is_body)
                .try_for_each(|line| writeln!(page, "{line}"))?;
        }
        describe_commands(sub, &path, page)?;
    }
    Ok(())
}

fn man_page() -> io::Result<Vec<u8>> {
    let (man, mut page) = (
        Man::new(Cli::command())
            .section("8")
            .manual("System Administration"),
        Vec::new(),
    );
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    describe_commands(&Cli::command(), paths::PACKAGE, &mut page)?;
    write!(
        page,
        "{FILES}.SH \"EXIT STATUS\"\n.nf\n{}\n.fi\n",
        super::EXIT_CODES.trim_start_matches("Exit codes:\n")
    )?;
    Ok(page)
}

pub fn render() -> Result<Manuals> {
    let [bash, zsh, fish] = [Shell::Bash, Shell::Zsh, Shell::Fish].map(|shell| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), paths::PACKAGE, &mut script);
        script
    });
    Ok(Manuals {
        man_page: man_page().cannot("render the man page")?,
        bash,
        zsh,
        fish,
    })
}
