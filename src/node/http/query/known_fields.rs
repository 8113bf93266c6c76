//! Every field that Couchbase's query service knows, and what becomes of it here.
//!
//! None is ignored if it could change what a statement returns or writes.

pub enum Treatment {
    /// It is read, and does what it says.
    Honoured,
    /// It tunes a plan, asks for diagnostics, or matters only beside a field that is refused.
    Harmless,
    /// It may have only these values, in any case, and each is what happens anyway.
    OneOf(&'static [&'static str]),
    /// With the reason.
    Refused(&'static str),
    /// Refused, under the codes that an SDK's transaction understands.
    OfTransaction,
}

/// `name` must be in lower case. `None` if Couchbase would refuse it too.
pub fn treatment(name: &str) -> Option<Treatment> {
    use Treatment::*;
    Some(match name {
        "statement" | "args" | "timeout" | "readonly" | "query_context" | "client_context_id"
        | "metrics" | "pretty" | "preserve_expiry" | "durability_level" | "auto_execute"
        | "prepared" => Honoured,

        "max_parallelism" | "scan_cap" | "pipeline_cap" | "pipeline_batch" | "max_index_api"
        | "n1ql_feat_ctrl" | "use_cbo" | "use_fts" | "use_replica" | "auto_prepare"
        | "kvtimeout" | "scanreport_wait" => Harmless,
        "profile" | "controls" | "signature" | "loglevel" => Harmless,
        // The name in `prepared` is enough.
        "encoded_plan" => Harmless,
        "txtimeout" | "atrcollection" | "numatrs" => Harmless,
        // Members are always in order of name.
        "sort_projection" => Harmless,
        // The request's header has already logged in.
        "creds" => Harmless,
        // A statement always sees every write that was answered before it.
        "scan_wait" | "scan_vector" | "scan_vectors" => Harmless,
        "scan_consistency" => OneOf(&[
            "not_bounded",
            "at_plus",
            "request_plus",
            "statement_plus",
            "not_set",
        ]),

        "namespace" => OneOf(&["default"]),
        "format" => OneOf(&["JSON"]),
        "encoding" => OneOf(&["UTF-8"]),
        "compression" => OneOf(&["NONE"]),
        "duration_style" => OneOf(&["legacy", "default"]),
        "tximplicit" => OneOf(&["false"]),
        "memory_quota" => OneOf(&["0"]),
        "error_limit" => OneOf(&["1"]),

        "txid" | "txdata" | "txstmtnum" => OfTransaction,
        _ if name == "natural" || name.starts_with("natural_") => {
            Refused("send a statement in SQL++")
        }
        _ => return None,
    })
}
