//! Settling whether a source's `03/04/26` starts with the day, the month or the year.
//!
//! | An order is | If |
//! |---|---|
//! | Ruled out | A date does not exist in it, or lies after the file was written |
//! | Settled | In it alone, the date changes between two lines that are only hours apart |
//! | Settled | In it alone, a line is from the very day on which the file was written |

use super::times::LARGEST_ZONE_OFFSET;
use lograil_kernel::time::{DAY, DateOrder, NumericStamp};

/// Two lines that are this close have crossed one midnight. A job that runs once a month leaves a longer gap.
const ONE_NIGHT: i64 = DAY / 2;

/// What a stamp means in each of [`DateOrder::ALL`], if it can be in that order.
pub(super) type Readings = [Option<i64>; 3];

/// The orders that a source's dates may yet have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DateOrders([bool; 3]);

impl Default for DateOrders {
    fn default() -> Self {
        Self([true; 3])
    }
}

impl DateOrders {
    pub(crate) fn settled(self) -> Option<DateOrder> {
        let mut possible = DateOrder::ALL.into_iter().filter(|&order| self.0[order as usize]);
        possible.next().filter(|_| possible.next().is_none())
    }

    /// Keeps the orders that pass `test`, unless none does. One odd line must not undo what the others have shown.
    fn narrow(&mut self, test: impl Fn(usize) -> bool) {
        let left = [0, 1, 2].map(|order| self.0[order] && test(order));
        if left.contains(&true) {
            self.0 = left;
        }
    }

    /// Those of `readings` that are in one of these orders, or all of them if none is.
    pub(super) fn filter(self, readings: Readings) -> Readings {
        let left = [0, 1, 2].map(|order| readings[order].filter(|_| self.0[order]));
        if left == [None; 3] { readings } else { left }
    }
}

/// What a source's stamps have shown so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct DateEvidence {
    pub(crate) orders: DateOrders,
    last: Readings,
    /// Each stamp had dots in its date, if there was any.
    has_dots: Option<bool>,
}

impl DateEvidence {
    /// Takes the source's next stamp. `written` is when the source was last written.
    pub(super) fn observe(&mut self, readings: Readings, stamp: NumericStamp, written: i64) {
        self.has_dots = Some(self.has_dots != Some(false) && stamp.is_unlikely_to_start_with_month());
        self.orders.narrow(|order| readings[order].is_some());
        let last = std::mem::replace(&mut self.last, readings);
        let step = |order: usize| readings[order]?.checked_sub(last[order]?);
        self.orders.narrow(|order| step(order).is_some_and(|step| (0..ONE_NIGHT).contains(&step)));
        self.orders
            .narrow(|order| readings[order].is_some_and(|time| time.abs_diff(written) <= LARGEST_ZONE_OFFSET as u64));
    }

    /// The stamps that follow are from elsewhere in the source.
    pub(crate) fn skip(&mut self) {
        self.last = [None; 3];
    }

    /// Falls back on custom for what the stamps have left open.
    pub(crate) fn conclude(&mut self) {
        if self.has_dots == Some(true) {
            self.orders.narrow(|order| order != DateOrder::MonthDayYear as usize);
        }
    }
}
