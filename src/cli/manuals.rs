//! Renders the man page and the shell completions that go into our packages. It writes no file.

use crate::installer::package::Manuals;
use crate::types::{Context, Result, paths};
use clap::{Arg, Command};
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

/// A command's description and options, under a subheading.
fn describe(command: &Command, title: &str, page: &mut Vec<u8>) -> io::Result<()> {
    // Taken by itself, a command lacks the shared flags. One of its own may conflict with --json,
    // and in a debug build clap panics if that does not exist.
    let json = Arg::new("json").long("json").hide(true);
    let man = Man::new(command.clone().arg(json).disable_help_flag(true));
    let mut sections = Vec::new();
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    writeln!(page, ".SS \"{}\"", title.replace('-', "\\-"))?;
    for line in String::from_utf8_lossy(&sections).lines() {
        // Each section comes with a heading and a preamble, as if it began a page of its own.
        let is_framing = [".SH", ".ie", ".el"]
            .iter()
            .any(|start| line.starts_with(start));
        if !is_framing {
            writeln!(page, "{line}")?;
        }
    }
    Ok(())
}

/// Puts every command on the one page, so that `man rdma-agent` can be searched.
fn describe_subcommands(parent: &Command, title: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands() {
        if command.get_name() == "help" || command.is_hide_set() {
            continue;
        }
        let title = format!("{title} {}", command.get_name());
        if command.has_subcommands() {
            describe_subcommands(command, &title, page)?;
        } else {
            describe(command, &title, page)?;
        }
    }
    Ok(())
}

fn man_page(program: &Command) -> io::Result<Vec<u8>> {
    let man = Man::new(program.clone())
        .section("8")
        .manual("System Administration");
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    describe_subcommands(program, paths::PACKAGE, &mut page)?;

    let after_help = program
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let exit_codes = after_help.trim_start_matches("Exit codes:\n");
    write!(page, "{FILES}.SH \"EXIT STATUS\"\n.nf\n{exit_codes}\n.fi\n")?;
    Ok(page)
}

fn completions(shell: Shell, program: &Command) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program.clone(), paths::PACKAGE, &mut script);
    script
}

pub fn render(program: &Command) -> Result<Manuals> {
    Ok(Manuals {
        man_page: man_page(program).cannot("render the man page")?,
        bash: completions(Shell::Bash, program),
        zsh: completions(Shell::Zsh, program),
        fish: completions(Shell::Fish, program),
    })
}
