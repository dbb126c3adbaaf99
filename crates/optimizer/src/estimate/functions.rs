//! Guesses the values of functions that put many inputs in one bucket, as keys and filters do.

use collet_plan::{Expr, ExprKind};
use collet_types::Type;

use super::{Estimate, Values};
use crate::scale::{MICROS_PER_DAY, is_on_calendar, part_length, position};

const MICROS_PER_YEAR: f64 = 365.2425 * MICROS_PER_DAY;

impl Estimate {
    pub(super) fn values_of_function(&self, expr: &Expr) -> Option<Values> {
        let (name, input, second) = match &expr.kind {
            ExprKind::Cast { input, .. } if expr.ty == Type::Date => ("DATE", &**input, None),
            ExprKind::Call { function, args, .. } => (function.name, args.first()?, args.get(1)),
            _ => return None,
        };
        let constant = || second?.as_literal();
        match name {
            "DATE" | "$EXTRACT_DATE" if is_on_calendar(&input.ty) => {
                Some(self.periods(input, MICROS_PER_DAY))
            }
            "DATE_TRUNC" | "DATETIME_TRUNC" | "TIMESTAMP_TRUNC" => {
                Some(self.periods(input, part_length(second?)?))
            }
            "$EXTRACT" if matches!(constant()?.as_str()?, "YEAR" | "ISOYEAR") => {
                let years = self.periods(input, MICROS_PER_YEAR);
                let year = |time: f64| (1970.0 + time / MICROS_PER_YEAR).floor();
                let range = years.range.map(|(low, high)| (year(low), year(high) + 1.0));
                Some(Values { range, ..years })
            }
            "$EXTRACT" => Some(self.among(input, values_of_part(constant()?.as_str()?)?)),
            "MOD" => Some(self.among(input, position(constant()?)?.abs())),
            _ => None,
        }
    }

    /// The periods of this length that the times of `input` fall in.
    fn periods(&self, input: &Expr, length: f64) -> Values {
        let times = self.values(input);
        let Some((low, high)) = times.range else { return times };
        let distinct = times.distinct.min(((high - low) / length).ceil() + 1.0);
        Values { distinct, is_measured: true, ..times }
    }

    fn among(&self, input: &Expr, count: f64) -> Values {
        let values = self.values(input);
        let distinct = values.distinct.min(count).max(1.0);
        Values { distinct, range: None, is_measured: true, ..values }
    }
}

fn values_of_part(part: &str) -> Option<f64> {
    Some(match part {
        "QUARTER" => 4.0,
        "DAYOFWEEK" => 7.0,
        "MONTH" => 12.0,
        "HOUR" => 24.0,
        "DAY" => 31.0,
        "MINUTE" | "SECOND" => 60.0,
        "DAYOFYEAR" => 366.0,
        week if week.contains("WEEK") => 53.0,
        _ => return None,
    })
}
