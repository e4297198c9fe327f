//! Parallel iterators that share one instance of rayon's fork-join code.
//!
//! rayon compiles `join_context`, with its jobs and latches, again for each parallel loop: about
//! 30 functions, which were a sixth of this crate's code. A loop that passes through
//! [`erase_joins`](EraseJoins::erase_joins) forks through `dyn` closures instead. Its body is still
//! inlined, so the cost is two indirect calls for each split.

use rayon::iter::plumbing::{
    Consumer, Folder, Producer, ProducerCallback, Reducer, UnindexedConsumer,
};
use rayon::prelude::*;

pub(crate) trait EraseJoins: IndexedParallelIterator {
    /// Call this after `zip`, `enumerate` and other adaptors that need indices, which would
    /// otherwise drive the loop themselves.
    fn erase_joins(self) -> Erased<Self> {
        Erased(self)
    }
}

impl<I: IndexedParallelIterator> EraseJoins for I {}

pub(crate) struct Erased<I>(I);

impl<I: IndexedParallelIterator> ParallelIterator for Erased<I> {
    type Item = I::Item;

    fn drive_unindexed<C: UnindexedConsumer<I::Item>>(self, consumer: C) -> C::Result {
        self.drive(consumer)
    }

    fn opt_len(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

impl<I: IndexedParallelIterator> IndexedParallelIterator for Erased<I> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn drive<C: Consumer<I::Item>>(self, consumer: C) -> C::Result {
        let len = self.0.len();
        self.0.with_producer(Driver { len, consumer })
    }

    fn with_producer<Callback: ProducerCallback<I::Item>>(
        self,
        callback: Callback,
    ) -> Callback::Output {
        self.0.with_producer(callback)
    }
}

struct Driver<C> {
    len: usize,
    consumer: C,
}

impl<Item, C: Consumer<Item>> ProducerCallback<Item> for Driver<C> {
    type Output = C::Result;

    fn callback<P: Producer<Item = Item>>(self, producer: P) -> C::Result {
        let split_budget = rayon::current_num_threads().max(self.len / producer.max_len().max(1));
        consume_range(self.len, split_budget, producer, self.consumer)
    }
}

/// Halves the range while `split_budget` lasts, which a steal renews, as in rayon's own bridge.
fn consume_range<P: Producer, C: Consumer<P::Item>>(
    len: usize,
    split_budget: usize,
    producer: P,
    consumer: C,
) -> C::Result {
    if consumer.full() {
        return consumer.into_folder().complete();
    }
    let middle = len / 2;
    if split_budget == 0 || middle < producer.min_len().max(1) {
        return producer.fold_with(consumer.into_folder()).complete();
    }
    let (left_producer, right_producer) = producer.split_at(middle);
    let (left_consumer, right_consumer, reducer) = consumer.split_at(middle);
    let create_task = |len, producer, consumer| (Some((len, producer, consumer)), None);
    let mut left = create_task(middle, left_producer, left_consumer);
    let mut right = create_task(len - middle, right_producer, right_consumer);
    let run_task = |(input, result): &mut (Option<_>, Option<C::Result>), budget| {
        *result = input
            .take()
            .map(|(len, producer, consumer)| consume_range(len, budget, producer, consumer));
    };
    fork_tasks(split_budget / 2, &mut |budget| run_task(&mut left, budget), &mut |budget| {
        run_task(&mut right, budget)
    });
    let [left, right] = [left.1, right.1].map(|result| result.expect("both tasks have run"));
    reducer.reduce(left, right)
}

/// Runs two tasks in parallel, and passes each its split budget.
#[inline(never)]
fn fork_tasks(
    split_budget: usize,
    left: &mut (dyn FnMut(usize) + Send),
    right: &mut (dyn FnMut(usize) + Send),
) {
    let renew_budget = |context: rayon::FnContext| match context.migrated() {
        true => split_budget.max(rayon::current_num_threads()),
        false => split_budget,
    };
    rayon::join_context(
        |context| left(renew_budget(context)),
        |context| right(renew_budget(context)),
    );
}

#[cfg(test)]
mod tests;
