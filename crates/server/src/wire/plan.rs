//! A job's query plan.

use std::time::Duration;

use collet_warehouse::{Sample, Stage};
use serde_json::{Value, json};

use super::int64;

pub fn millis(time: Duration) -> Value {
    time.as_millis().to_string().into()
}

pub fn render_sample(sample: Sample) -> Value {
    json!({
        "elapsedMs": int64(sample.elapsed_ms),
        "totalSlotMs": millis(sample.work),
        "pendingUnits": "0",
        "completedUnits": sample.tasks.to_string(),
        "activeUnits": "0",
        "estimatedRunnableUnits": "0",
    })
}

pub fn render(stages: &[Stage], succeeded: bool) -> Value {
    let longest = stages.iter().map(Stage::longest_work).max().unwrap_or_default();
    let ratio = |time: Duration| time.div_duration_f64(longest.max(Duration::from_nanos(1)));
    let stage = |(id, stage): (usize, &Stage)| {
        let parts = stage.work.len();
        let (mean, max) = (stage.mean_work(), stage.longest_work());
        let steps =
            stage.steps.iter().map(|(kind, text)| json!({ "kind": kind, "substeps": [text] }));
        json!({
            "id": id.to_string(),
            "name": stage.name(id),
            "status": if succeeded { "COMPLETE" } else { "FAILED" },
            "inputStages": stage.inputs.iter().map(usize::to_string).collect::<Value>(),
            "startMs": stage.span_ms.map(|(start, _)| int64(start)),
            "endMs": stage.span_ms.map(|(_, end)| int64(end)),
            "recordsRead": int64(stage.rows_read),
            "recordsWritten": int64(stage.rows_written),
            "shuffleOutputBytesSpilled": int64(stage.spilled_bytes),
            "parallelInputs": parts.to_string(),
            "completedParallelInputs": succeeded.then(|| parts.to_string()),
            "computeMsAvg": millis(mean),
            "computeMsMax": millis(max),
            "computeRatioAvg": ratio(mean),
            "computeRatioMax": ratio(max),
            "slotMs": millis(stage.total_work()),
            "computeMode": "BIGQUERY",
            "steps": steps.collect::<Value>(),
        })
    };
    stages.iter().enumerate().map(stage).collect()
}
