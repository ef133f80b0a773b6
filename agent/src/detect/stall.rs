//! Decides when lost time amounts to an episode, for throttling and both kinds of pressure.

use std::time::Duration;

use headroom_model::Ratio;

use super::{CALM, TICK};

/// Five samples in a row, less an allowance for their jitter. A 300 ms burst touches only four.
const SUSTAINED: Duration = Duration::from_millis(450);
/// The longest lull within one run of harm. Samples and scheduler periods drift past each other.
const LULL: Duration = Duration::from_millis(250);
/// The time constant of the average that catches bursts which are short but frequent.
const AVERAGE: Duration = Duration::from_secs(5);
/// An average below one basis point need not decay any further.
const NEGLIGIBLE: f64 = 1e-4;
const MAX_BACKLOG: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edge {
    Began(Ratio),
    Ended,
}

/// The share of time that a run of stalls must reach to begin an episode.
#[derive(Clone, Copy, Debug)]
pub(super) struct Threshold {
    pub share: Ratio,
    /// A run that has lost more than this need not last for [`SUSTAINED`].
    pub loss: Duration,
}

impl From<Ratio> for Threshold {
    fn from(share: Ratio) -> Self {
        Self { share, loss: Duration::MAX }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    span: Duration,
    stalled: Duration,
}

impl Run {
    fn and(self, next: Self) -> Self {
        Self { span: self.span + next.span, stalled: self.stalled + next.stalled }
    }

    fn share(self) -> f64 {
        self.stalled.div_duration_f64(self.span)
    }

    fn reaches(self, share: f64) -> bool {
        !self.stalled.is_zero() && self.share() >= share
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Quiet,
    Rising {
        /// The harm within the first sample, which counts for all but the run's share.
        lead: Run,
        run: Run,
        lull: Duration,
    },
    Harmed {
        calm: Run,
    },
}

#[derive(Debug, Default)]
pub(super) struct StallGauge {
    state: State,
    /// The kernel credits a stall when it ends, so one sample can bring more than its own length.
    backlog: Duration,
    average: f64,
    is_elevated: bool,
}

impl StallGauge {
    pub(super) fn observe(
        &mut self,
        stalled: Duration,
        elapsed: Duration,
        threshold: impl Into<Threshold>,
    ) -> Option<Edge> {
        // Nearly every sample of nearly every container ends here.
        if stalled.is_zero() && self.is_at_rest() {
            return None;
        }
        let required = threshold.into();
        let owed = self.backlog.saturating_add(stalled);
        let step = Run { span: elapsed, stalled: owed.min(elapsed) };
        self.backlog = owed.saturating_sub(elapsed).min(MAX_BACKLOG);
        let threshold = required.share.fraction();
        self.is_elevated = step.reaches(threshold / 2.0);
        let weight = 1.0 - (-elapsed.div_duration_f64(AVERAGE)).exp();
        self.average += weight * (step.share() - self.average);
        match self.state {
            State::Harmed { calm } => self.subside(calm.and(step), threshold),
            State::Rising { lead, run, lull }
                if step.reaches(threshold) || lull + elapsed <= LULL =>
            {
                let lull = if step.reaches(threshold) { Duration::ZERO } else { lull + elapsed };
                self.rise(lead, run.and(step), lull, required)
            }
            State::Quiet if step.reaches(threshold) => {
                // A slow sample does not say when within it the harm began, so assume the latest.
                let lead = Run { span: step.stalled.max(TICK).min(elapsed), ..step };
                self.rise(lead, Run::default(), Duration::ZERO, required)
            }
            State::Quiet | State::Rising { .. } => {
                self.state = State::Quiet;
                None
            }
        }
    }

    fn rise(&mut self, lead: Run, run: Run, lull: Duration, required: Threshold) -> Option<Edge> {
        let (whole, threshold) = (lead.and(run), required.share.fraction());
        let is_long = !run.span.is_zero() && whole.span >= SUSTAINED;
        let sustained = (is_long || whole.stalled > required.loss) && run.reaches(threshold);
        if lull.is_zero() && (sustained || self.average >= threshold) {
            self.state = State::Harmed { calm: Run::default() };
            let share = if sustained { run.share() } else { self.average };
            return Some(Edge::Began(Ratio::from_basis_points((share * 1e4).round() as u32)));
        }
        let fading = is_long && !sustained;
        self.state = if fading { State::Quiet } else { State::Rising { lead, run, lull } };
        None
    }

    fn subside(&mut self, calm: Run, threshold: f64) -> Option<Edge> {
        if calm.reaches(threshold / 2.0) {
            self.state = State::Harmed { calm: Run::default() };
        } else if calm.span < CALM {
            self.state = State::Harmed { calm };
        } else {
            *self = Self::default();
            return Some(Edge::Ended);
        }
        None
    }

    fn is_at_rest(&self) -> bool {
        matches!(self.state, State::Quiet)
            && !self.is_elevated
            && self.backlog.is_zero()
            && self.average < NEGLIGIBLE
    }

    pub(super) fn is_rising(&self) -> bool {
        matches!(self.state, State::Rising { .. })
    }

    /// Whether an episode may be about to begin, so that the next sample should come soon.
    pub(super) fn is_alert(&self) -> bool {
        match self.state {
            State::Quiet => self.is_elevated,
            State::Rising { .. } => true,
            State::Harmed { .. } => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds one stall, in milliseconds, per tick, and gives the ticks at which an episode began or ended.
    fn edges(threshold: u8, stalls: impl IntoIterator<Item = u64>) -> Vec<(usize, Edge)> {
        let mut gauge = StallGauge::default();
        let mut observe =
            |stall| gauge.observe(Duration::from_millis(stall), TICK, Ratio::percent(threshold));
        (1..).zip(stalls).filter_map(|(tick, stall)| Some((tick, observe(stall)?))).collect()
    }

    fn bursts(on: usize, off: usize) -> impl Iterator<Item = u64> {
        [vec![90; on], vec![0; off]].concat().into_iter().cycle().take(600)
    }

    #[test]
    fn steady_harm_begins_after_half_a_second_and_ends_after_three_calm_ones() {
        let stalls = [vec![25; 20], vec![0; 40]].concat();
        assert_eq!(edges(20, stalls), [(5, Edge::Began(Ratio::percent(25))), (50, Edge::Ended)]);
    }

    #[test]
    fn a_brief_burst_now_and_then_is_not_an_episode() {
        assert_eq!(edges(20, bursts(4, 26)), []);
    }

    #[test]
    fn brief_bursts_that_add_up_are_one_episode() {
        assert!(matches!(edges(20, bursts(4, 6))[..], [(..=50, Edge::Began(_))]));
    }

    #[test]
    fn single_periods_that_add_up_are_an_episode_too() {
        assert!(matches!(edges(20, bursts(1, 3))[..], [(_, Edge::Began(_))]));
    }

    #[test]
    fn hovering_around_the_threshold_does_not_flap() {
        let stalls = [vec![22; 10], vec![15; 50]].concat().into_iter().cycle().take(600);
        assert_eq!(edges(20, stalls).len(), 1);
    }

    #[test]
    fn a_stall_that_is_credited_late_counts_in_full() {
        let stalls = [0, 0, 0, 396].into_iter().cycle().take(40);
        assert!(matches!(edges(20, stalls)[..], [(8, Edge::Began(_))]));
    }

    #[test]
    fn a_threshold_of_zero_still_needs_a_stall() {
        assert_eq!(edges(0, [0; 50]), []);
    }
}
