//! Writing samples in Prometheus's text format.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Gauge};

use crate::model::histogram::Histogram;

/// A metric's type, name and help text.
pub type Descriptor<'a> = (MetricType, &'a str, &'a str);

/// Counters are named here with their `_total`, and their samples are encoded as a gauge's are.
/// `encode_counter` would add the suffix to the samples alone, as OpenMetrics has it, and readers
/// of Prometheus's own format would then find them without a type or help.
pub struct Page<'a>(pub DescriptorEncoder<'a>);

impl Page<'_> {
    pub fn describe<'a>(
        &'a mut self,
        (kind, name, help): Descriptor<'a>,
    ) -> Result<MetricEncoder<'a>, fmt::Error> {
        self.0.encode_descriptor(name, help, None, kind)
    }

    pub fn single(&mut self, metric: Descriptor, value: impl EncodeGaugeValue) -> fmt::Result {
        self.describe(metric)?.encode_gauge(&value)
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue) -> fmt::Result {
        self.single((Gauge, name, help), value)
    }

    pub fn labelled<'a>(
        &mut self,
        metric: Descriptor,
        label: &str,
        samples: impl IntoIterator<Item = (&'a str, impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut family = self.describe(metric)?;
        for (name, value) in samples {
            family
                .encode_family(&[(label, name)])?
                .encode_gauge(&value)?;
        }
        Ok(())
    }

    pub fn histogram(&mut self, name: &str, help: &str, parts: &[Histogram]) -> fmt::Result {
        let (mut buckets, mut count) = (Vec::new(), 0);
        for (bound, within) in Histogram::cumulative(parts) {
            let bound = bound.map_or(f64::INFINITY, |bound| bound.as_secs_f64());
            buckets.push((bound, within - count));
            count = within;
        }
        let sum = parts.iter().map(|part| part.total().as_secs_f64()).sum();
        self.describe((MetricType::Histogram, name, help))?
            .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}
