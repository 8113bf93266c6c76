//! `tallyd cluster recover`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::{answer_to, say};
use crate::client::Recovery;
use crate::client::display::printable;
use crate::cluster::catalog::GroupId;
use crate::cluster::{Rescue, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Accept the loss without being asked
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Result<()> {
    let options = args.connect.options()?;
    let mut recovery = Recovery::connect(&options)?;
    let (plan, status) = (recovery.preview()?, recovery.status()?);
    say(describe(&plan, &status))?;
    if !args.yes {
        ask_for_consent()?;
        ensure!(
            recovery.preview()? == plan,
            "a node has come or gone meanwhile, so nothing was done; run this again"
        );
    }
    let done = recovery.confirm()?;
    if done != plan {
        say("\nA node came or went meanwhile, so this was done instead:")?;
        say(describe(&done, &status))?;
    }
    say(format_args!(
        "\nRecovered. Until three nodes are up there are fewer than three copies: start new ones, \
         with empty folders and --peers {}, and run `tallyd cluster wait`.",
        printable(&status.this_node)
    ))
}

fn ask_for_consent() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was done; give --yes to accept this"
    );
    let answer = answer_to("\nType \"recover\" to accept this:")?;
    ensure!(answer == "recover", "nothing was done");
    Ok(())
}

fn describe(plan: &Rescue, status: &Status) -> String {
    let lost = printable(&plan.lost_nodes.join(", "));
    let mut lines = vec![format!(
        "Given up for good: {lost}. If one of them can be started with its data, do that instead. \
         Otherwise make sure that they never start with it again."
    )];
    let total = status.groups.len().saturating_sub(1);
    let named = |groups: &[GroupId]| {
        let numbers = Vec::from_iter(groups.iter().map(GroupId::to_string));
        format!(
            "{} of {total} groups ({})",
            groups.len(),
            numbers.join(", ")
        )
    };
    if !plan.from_one_copy.is_empty() {
        lines.push(format!(
            "- {} go on from one copy. Answered writes that it had not received are lost, so a \
             counter may hand out a number again and a deleted key may come back.",
            named(&plan.from_one_copy)
        ));
    }
    if !plan.emptied.is_empty() {
        let emptied = named(&plan.emptied);
        lines.push(format!(
            "- {emptied} have no copy left. ALL THEIR KEYS ARE LOST."
        ));
    }
    lines.push(
        "- Changes to buckets, quotas and indexes that no surviving node has heard of are lost."
            .into(),
    );
    lines.join("\n")
}
