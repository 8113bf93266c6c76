//! The `stats` reports, under memcached's names.
//!
//! There are no slabs, so every item in memory is reported as being in class 1.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeVal;
use strum::IntoEnumIterator;

use super::printable::printable;
use super::service::{MEMCACHED_VERSION, Service};
use super::usage::{BucketUsage, DiskUsage};
use crate::cluster::{Handle, Member};
use crate::engine::{Stat, WhenFull};
use crate::model::Attempt;
use crate::model::access::Right;

#[derive(Default)]
pub struct Report(pub Vec<(String, String)>);

impl Report {
    fn add(&mut self, name: impl Display, value: impl Display) {
        self.0.push((name.to_string(), value.to_string()));
    }
}

/// What plain `stats` tells a user who is no monitor. Clients and the subcommands need these.
const BASIC_STATS: [&str; 7] = [
    "uptime",
    "time",
    "version",
    "tallyd_version",
    "curr_items",
    "evictions",
    "cluster_nodes",
];

/// What it takes to ask for `group`. One of them clears the totals instead of reporting them.
fn right_for(group: &[u8]) -> Right {
    match group {
        b"" | b"buckets" | b"collections" => Right::Login,
        b"reset" => Right::Admin,
        _ => Right::Monitor,
    }
}

/// `None` if there is no such group.
pub fn report(service: &Service, handle: &Handle, group: &[u8]) -> Attempt<Option<Report>> {
    handle.require(right_for(group))?;
    let mut report = Report::default();
    match group {
        b"" => {
            general(service, handle, &mut report);
            if !handle.allows(Right::Monitor) {
                report.0.retain(|(name, _)| BASIC_STATS.contains(&&**name));
            }
        }
        b"settings" => settings(service, &mut report),
        b"items" => items(service, &mut report),
        b"slabs" => slabs(service, &mut report),
        b"buckets" => usage(
            BucketUsage::survey(handle.usage_by_bucket()?).0,
            &mut report,
        ),
        b"collections" => {
            let mut all = BucketUsage::of_collections(handle.usage_by_keyspace()?);
            all.retain(|it| handle.actor().has_in(Right::List, &it.name));
            usage(all, &mut report)
        }
        b"conns" => connections(service, &mut report),
        b"sizes" => report.add("sizes_status", "disabled"),
        b"reset" => service.engine.reset_totals(),
        _ => return Ok(None),
    }
    Ok(Some(report))
}

fn general(service: &Service, handle: &Handle, report: &mut Report) {
    let engine = &service.engine;
    let (now, totals, usage) = (
        engine.now(),
        engine.totals(),
        handle.database().total_here(),
    );
    report.add("pid", std::process::id());
    report.add("uptime", now.saturating_sub(service.started));
    report.add("time", now);
    report.add("version", MEMCACHED_VERSION);
    report.add("tallyd_version", env!("CARGO_PKG_VERSION"));
    report.add("pointer_size", usize::BITS);
    if let Ok(cpu) = getrusage(UsageWho::RUSAGE_SELF) {
        let seconds = |time: TimeVal| format!("{}.{:06}", time.tv_sec(), time.tv_usec());
        report.add("rusage_user", seconds(cpu.user_time()));
        report.add("rusage_system", seconds(cpu.system_time()));
    }
    report.add("threads", service.settings.threads);
    report.add("max_connections", service.settings.max_connections);
    report.add("curr_connections", service.connections());
    report.add("connection_structures", service.connections());
    let is_accepting = service.connections() < service.settings.max_connections;
    report.add("accepting_conns", u8::from(is_accepting));
    report.add(
        "accepting_writes",
        u8::from(service.database.check_writable().is_ok()),
    );
    report.add("limit_maxbytes", engine.config().memory_limit);
    report.add("bytes", usage.item_bytes);
    report.add("hash_bytes", usage.table_bytes);
    report.add("curr_items", usage.items);
    report.add("items_in_memory", usage.items_in_memory);
    report.add("data_bytes", usage.data_bytes);
    if let Some(usage) = DiskUsage::new(&service.database, &usage) {
        disk(usage, report);
    }
    if let Some(member) = &service.database.cluster {
        cluster(member, report);
    }
    report.add("cmd_get", totals[Stat::GetHits] + totals[Stat::GetMisses]);
    let touches = totals[Stat::TouchHits] + totals[Stat::TouchMisses];
    report.add("cmd_touch", touches);
    for stat in Stat::iter() {
        report.add(<&str>::from(stat), totals[stat]);
    }
}

fn disk(disk: DiskUsage, report: &mut Report) {
    report.add("disk_bytes", disk.used_bytes);
    report.add("log_bytes", disk.log_bytes);
    report.add("log_reserved_bytes", disk.reserved_bytes);
    report.add("log_segments", disk.segments);
    if let Some(bytes) = disk.journal_bytes {
        report.add("journal_bytes", bytes);
    }
    report.add("cold_bytes", disk.cold_bytes);
    report.add("cold_data_bytes", disk.cold_data_bytes);
    report.add("cold_cache_bytes", disk.cold_cache_bytes);
    report.add("cold_written_bytes", disk.cold_written_bytes);
    let ratio = disk.compression_ratio;
    report.add("compression_ratio", format_args!("{ratio:.2}"));
    report.add("checkpoints", disk.checkpoints);
    report.add("checkpoint_lag_seconds", disk.checkpoint_lag_seconds);
    report.add("checkpoint_lag_bytes", disk.checkpoint_lag_bytes);
    report.add("write_waits", disk.write_waits);
}

fn cluster(member: &Member, report: &mut Report) {
    let (status, counters) = (member.status(), &member.counters);
    let own = status.own_node();
    report.add("cluster_nodes", status.nodes.len());
    report.add("cluster_nodes_up", status.nodes_up());
    report.add("cluster_settled", u8::from(status.is_settled));
    report.add("cluster_copies", own.map_or(0, |it| it.copies));
    report.add("cluster_leads", own.map_or(0, |it| it.leads));
    report.add("cluster_lag", own.and_then(|it| it.lag).unwrap_or(0));
    for (name, count) in [
        ("cluster_commands_local", &counters.commands_here),
        ("cluster_commands_forwarded", &counters.commands_forwarded),
        ("cluster_leader_changes", &counters.leader_changes),
    ] {
        report.add(name, count.load(Relaxed));
    }
}

fn usage(buckets: Vec<BucketUsage>, report: &mut Report) {
    for bucket in buckets {
        let figures = [
            ("items", bucket.items),
            ("items_in_memory", bucket.items_in_memory),
            ("data_bytes", bucket.data_bytes),
            ("memory_bytes", bucket.memory_bytes),
            ("disk_bytes", bucket.disk_bytes),
        ];
        let seconds = |time: Option<NonZeroU32>| time.map(|time| time.get().into());
        let settings = [
            ("quota_bytes", bucket.quota_bytes),
            ("retention_seconds", seconds(bucket.retention_seconds)),
            ("retention_horizon", seconds(bucket.retention_horizon)),
            ("max_ttl_seconds", seconds(bucket.max_ttl_seconds)),
        ];
        let settings = (settings.into_iter()).filter_map(|(name, value)| Some((name, value?)));
        for (name, value) in figures.into_iter().chain(settings) {
            report.add(format_args!("{}:{name}", bucket.name), value);
        }
    }
}

fn settings(service: &Service, report: &mut Report) {
    let (settings, config) = (&service.settings, service.engine.config());
    let or_null = |text: &Option<String>| {
        let text = text.as_deref().unwrap_or("NULL");
        printable(text.as_bytes()).into_owned()
    };
    let evicts = config.when_full == WhenFull::Evict;
    report.add("maxbytes", config.memory_limit);
    report.add("maxconns", settings.max_connections);
    report.add("tcpport", service.port.load(Relaxed));
    report.add("udpport", 0);
    report.add("inter", or_null(&settings.interfaces));
    report.add("verbosity", settings.verbosity);
    report.add("evictions", if evicts { "on" } else { "off" });
    report.add("domain_socket", or_null(&settings.unix_socket));
    report.add("umask", format_args!("{:o}", settings.unix_mask));
    report.add("shutdown_command", "no");
    report.add("num_threads", settings.threads);
    report.add("cas_enabled", "yes");
    report.add("binding_protocol", "auto-negotiate");
    for name in ["auth_enabled_sasl", "auth_enabled_ascii"] {
        report.add(name, yes_or_no(!service.users.directory().is_open));
    }
    report.add("ssl_enabled", yes_or_no(settings.tls));
    report.add("item_size_max", config.max_value);
    report.add("maxconns_fast", "yes");
    report.add("flush_enabled", yes_or_no(config.flush_enabled));
    report.add("dump_enabled", "yes");
    report.add("idle_timeout", 0);
}

fn items(service: &Service, report: &mut Report) {
    let (totals, usage) = (service.engine.totals(), service.engine.usage());
    if usage.items_in_memory == 0 {
        return;
    }
    report.add("items:1:number", usage.items_in_memory);
    report.add("items:1:mem_requested", usage.item_bytes);
    for (name, stat) in [
        ("evicted", Stat::Evictions),
        ("outofmemory", Stat::StoreNoMemory),
        ("reclaimed", Stat::Reclaimed),
        ("expired_unfetched", Stat::ExpiredUnfetched),
        ("evicted_unfetched", Stat::EvictedUnfetched),
    ] {
        report.add(format_args!("items:1:{name}"), totals[stat]);
    }
}

fn slabs(service: &Service, report: &mut Report) {
    let (totals, usage) = (service.engine.totals(), service.engine.usage());
    if let Some(mean_size) = usage.item_bytes.checked_div(usage.items_in_memory) {
        report.add("1:chunk_size", mean_size);
        let holes = service.engine.heap().hole_bytes() / mean_size;
        report.add("1:total_chunks", usage.items_in_memory + holes);
        report.add("1:used_chunks", usage.items_in_memory);
        report.add("1:free_chunks", holes);
        for stat in [
            Stat::GetHits,
            Stat::CmdSet,
            Stat::DeleteHits,
            Stat::IncrHits,
            Stat::DecrHits,
            Stat::CasHits,
            Stat::CasBadval,
            Stat::TouchHits,
        ] {
            report.add(format_args!("1:{}", <&str>::from(stat)), totals[stat]);
        }
    }
    report.add("active_slabs", u8::from(usage.items_in_memory > 0));

    report.add(
        "total_malloced",
        usage.memory() + service.engine.heap().hole_bytes(),
    );
}

fn connections(service: &Service, report: &mut Report) {
    let now = service.engine.now();
    for (number, socket) in service.sockets.all() {
        let (activity, since) = socket.activity();
        report.add(
            format_args!("{number}:addr"),
            printable(socket.address.as_bytes()),
        );
        if let Some(listener) = &socket.listener {
            report.add(
                format_args!("{number}:listen_addr"),
                printable(listener.as_bytes()),
            );
        }
        report.add(format_args!("{number}:state"), <&str>::from(activity));
        report.add(
            format_args!("{number}:secs_since_last_cmd"),
            now.saturating_sub(since),
        );
    }
}

pub fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}
