//! Couchbase's own Rust SDK, unmodified, run as `with-couchbase ADDRESS USER PASSWORD`.

use std::error::Error;
use std::time::Duration;

use couchbase::authenticator::PasswordAuthenticator;
use couchbase::cluster::Cluster;
use couchbase::collection::Collection;
use couchbase::durability_level::DurabilityLevel;
use couchbase::error::ErrorKind;
use couchbase::management::buckets::bucket_settings::BucketSettings;
use couchbase::options::cluster_options::ClusterOptions;
use couchbase::options::kv_binary_options::IncrementOptions;
use couchbase::options::kv_options::{ReplaceOptions, UpsertOptions};
use couchbase::options::query_index_mgmt_options::CreateQueryIndexOptions;
use couchbase::options::query_options::QueryOptions;
use couchbase::subdoc::lookup_in_specs::LookupInSpec;
use couchbase::subdoc::mutate_in_specs::MutateInSpec;
use futures::TryStreamExt;
use serde_json::{Value, json};

type Outcome = Result<(), Box<dyn Error>>;

const DAY: Duration = Duration::from_secs(86_400);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let [_, address, user, password] = &Vec::from_iter(std::env::args())[..] else {
        return Err("expected an address, a user and a password".into());
    };
    let login = PasswordAuthenticator::new(user, password);
    let cluster = Cluster::connect(address, ClusterOptions::new(login.into())).await?;
    cluster.wait_until_ready(None).await?;

    let buckets = cluster.buckets();
    let shop = || {
        BucketSettings::new("shop")
            .ram_quota_mb(100)
            .max_expiry(DAY)
    };
    buckets.create_bucket(shop(), None).await?;
    let again = buckets.create_bucket(shop(), None).await;
    assert_eq!(failure(again), ErrorKind::BucketExists);
    assert_eq!(
        buckets.get_bucket("shop", None).await?.max_expiry,
        Some(DAY)
    );
    let flushed = buckets.flush_bucket("shop", None).await;
    assert_eq!(failure(flushed), ErrorKind::BucketNotFlushable);

    let bucket = cluster.bucket("shop");
    bucket.wait_until_ready(None).await?;
    let manager = bucket.collections();
    manager.create_scope("sales", None).await?;
    (manager.create_collection("sales", "carts", None, None)).await?;
    let scope = bucket.scope("sales");
    let carts = scope.collection("carts");
    // Each starts by finding its key absent, so the two are apart.
    use_items(&bucket.default_collection()).await?;
    use_items(&carts).await?;
    use_indexes(&carts).await?;

    // The second time, the SDK sends the name of the prepared statement.
    for _ in 0..2 {
        let options = QueryOptions::new()
            .ad_hoc(false)
            .add_positional_parameter(1)?;
        let statement = "SELECT RAW total FROM carts WHERE total > $1";
        let mut result = scope.query(statement, options).await?;
        assert_eq!(result.rows::<u64>().try_collect::<Vec<_>>().await?, [3]);
    }
    buckets.drop_bucket("shop", None).await?;
    let left = buckets.get_all_buckets(None).await?;
    assert!(left.iter().all(|it| it.name != "shop") && !left.is_empty());
    Ok(())
}

async fn use_items(items: &Collection) -> Outcome {
    let absent = items.get("cart", None).await;
    assert_eq!(failure(absent), ErrorKind::DocumentNotFound);
    let first = items.insert("cart", json!({ "total": 1 }), None).await?;
    let again = items.insert("cart", 0, None).await;
    assert_eq!(failure(again), ErrorKind::DocumentExists);
    let durably = UpsertOptions::new().durability_level(DurabilityLevel::PERSIST_TO_MAJORITY);
    items.upsert("cart", json!({ "total": 2 }), durably).await?;
    let stale = ReplaceOptions::new().cas(first.cas());
    let replaced = items.replace("cart", 0, stale).await;
    assert_eq!(failure(replaced), ErrorKind::CasMismatch);

    let add_one = [MutateInSpec::increment("total", 1, None)?];
    items.mutate_in("cart", &add_one, None).await?;
    let total = [LookupInSpec::get("total", None)];
    let found = items.lookup_in("cart", &total, None).await?;
    assert_eq!(found.content_as::<u64>(0)?, 3);
    let locked = (items.get_and_lock("cart", Duration::from_secs(30), None)).await?;
    assert_eq!(locked.content_as::<Value>()?, json!({ "total": 3 }));
    items.unlock("cart", locked.cas(), None).await?;

    for expected in [7, 8] {
        let from_seven = IncrementOptions::new().initial(7);
        let counted = items.binary().increment("visits", from_seven).await?;
        assert_eq!(counted.content(), expected);
    }
    assert!(items.exists("visits", None).await?.exists());
    items.remove("visits", None).await?;
    let removed = items.get("visits", None).await;
    assert_eq!(failure(removed), ErrorKind::DocumentNotFound);
    Ok(())
}

async fn use_indexes(items: &Collection) -> Outcome {
    let indexes = items.query_indexes();
    let later = CreateQueryIndexOptions::new().deferred(true);
    (indexes.create_index("by_total", ["total".to_owned()], later)).await?;
    assert_eq!(indexes.get_all_indexes(None).await?[0].state(), "deferred");
    indexes.build_deferred_indexes(None).await?;
    indexes.watch_indexes(["by_total".to_owned()], None).await?;
    assert_eq!(indexes.get_all_indexes(None).await?[0].state(), "online");
    Ok(())
}

fn failure<T>(outcome: couchbase::error::Result<T>) -> ErrorKind {
    outcome.err().expect("it should fail").kind().clone()
}
