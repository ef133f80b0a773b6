//! The answer to a query. Nothing in it is trusted.

use headroom_api::SourceProblem;
use headroom_model::{ContainerName, Timestamp};
use http::StatusCode;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use crate::{NoData, Range, Wording};

/// Thanos, and Prometheus 2, put remarks on the query among the warnings. The result is whole.
const NOTE: &str = "PromQL info:";

#[derive(Debug, PartialEq)]
pub(crate) struct Series {
    pub(crate) container: ContainerName,
    pub(crate) cluster: Option<String>,
    /// Finite, not negative, and inside the range that was asked for.
    pub(crate) points: Vec<(Timestamp, f64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer<T> {
    data: Option<T>,
    error: Option<String>,
    /// How Prometheus, Thanos and Mimir say that a store did not answer.
    warnings: Option<Vec<String>>,
    /// How VictoriaMetrics says it.
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Matrix {
    result: Option<Vec<Row>>,
}

#[derive(Deserialize)]
struct Row {
    metric: Labels,
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
struct Labels {
    container: Option<ContainerName>,
    cluster: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Instant {
    Scalar((f64, String)),
    Vector(Option<Vec<Sample>>),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct Sample {
    /// A native histogram has none.
    value: Option<(f64, String)>,
}

pub(crate) fn matrix(status: StatusCode, body: &[u8], range: Range) -> Result<Vec<Series>, NoData> {
    let Matrix { result } = data(status, body)?;
    Ok(result.into_iter().flatten().filter_map(|row| series(row, range)).collect())
}

pub(crate) fn instant(status: StatusCode, body: &[u8]) -> Result<Vec<f64>, NoData> {
    let refused = |message: &str| Err(NoData(SourceProblem::BadAnswer, message.into()));
    // Such an error quotes labels, and a tenant's query can reach the series of other tenants.
    if status == StatusCode::UNPROCESSABLE_ENTITY {
        return refused("could not evaluate it; run the query there to see why");
    }
    let values = match data(status, body)? {
        Instant::Scalar(value) => vec![Some(value)],
        Instant::Vector(samples) => {
            samples.into_iter().flatten().map(|sample| sample.value).collect()
        }
        Instant::Matrix(_) | Instant::String(_) => {
            return refused(
                "gave a range or a string; the query must give a scalar or an instant vector",
            );
        }
    };
    let number = |value: Option<(f64, String)>| value?.1.parse().ok();
    Ok(values.into_iter().map(|value| number(value).unwrap_or(f64::NAN)).collect())
}

/// Describes a refusal by the API server, in whose proxy the query then ended.
pub(crate) fn of_proxy(code: StatusCode, body: &[u8], wording: &Wording) -> Option<NoData> {
    let status = (!code.is_success()).then(|| serde_json::from_slice::<Value>(body).ok())??;
    let cause = shortened(status["message"].as_str().filter(|_| status["kind"] == "Status")?);
    let (problem, fix) = match code.as_u16() {
        401 | 403 => (SourceProblem::Credentials, "ask for get on services/proxy in its namespace"),
        _ => (SourceProblem::Unreachable, "check that its pods are Ready and serve plain HTTP"),
    };
    let address = wording.address;
    Some(NoData(problem, format!("cannot be reached: {cause}; {fix}, or give {address} a URL")))
}

/// Parses an answer. The caller puts the server's name before an error's message.
fn data<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T, NoData> {
    let answer = serde_json::from_slice::<Answer<T>>(body).ok();
    let error = answer.as_ref().and_then(|answer| answer.error.as_deref());
    if !status.is_success() || error.is_some() {
        return Err(failure(status, error));
    }
    let Some(Answer { data: Some(data), warnings, is_partial, .. }) = answer else {
        let message = "did not answer as Prometheus does; give the URL that /api/v1 is under";
        return Err(NoData(SourceProblem::BadAnswer, message.into()));
    };
    let warning = warnings
        .iter()
        .flatten()
        .find(|warning| !warning.starts_with(NOTE))
        .map(|warning| shortened(warning));
    if let Some(cause) = warning.or(is_partial.then_some("a storage node is down")) {
        return Err(NoData(SourceProblem::Partial, format!("gave a partial answer: {cause}")));
    }
    Ok(data)
}

fn series(row: Row, range: Range) -> Option<Series> {
    let points = row.values.iter().filter_map(|(seconds, value)| {
        let at = Timestamp::from_unix_seconds(*seconds as u64);
        let value = value.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)?;
        (range.start..=range.end).contains(&at).then_some((at, value))
    });
    Some(Series {
        points: points.collect(),
        container: row.metric.container?,
        cluster: row.metric.cluster,
    })
}

/// Describes an HTTP error. It repeats only the API's own `error`, since any other body may be a
/// page that tenants must not see.
fn failure(status: StatusCode, error: Option<&str>) -> NoData {
    let (problem, advice) = match status.as_u16() {
        300..=399 => {
            (SourceProblem::BadAnswer, "; redirects are not followed, so give the final address")
        }
        401 | 403 => {
            (SourceProblem::Credentials, "; check the bearer token or sigv4, and the headers")
        }
        404 => (SourceProblem::BadAnswer, "; give the URL that /api/v1 is under"),
        502..=504 => (SourceProblem::Unreachable, ""),
        _ => (SourceProblem::BadAnswer, ""),
    };
    let cause = error.map(|error| format!(": {}", shortened(error))).unwrap_or_default();
    NoData(problem, format!("answered {status}{cause}{advice}"))
}

/// Cuts a message to a length that suits a status.
fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
