//! A user's `TubePlan` may run other rayon jobs while it is called.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tubal::prelude::*;
use tubal::transform::TubePlan;

/// The DCT, with plans that run a pending rayon job before each call, as a thread does that waits
/// for a nested parallel operation.
#[derive(Clone, PartialEq)]
struct YieldingDct;

struct YieldingPlan(Arc<dyn TubePlan<f64, f64>>);

impl Transform<f64> for YieldingDct {
    type Value = f64;

    fn plan(&self, tubes: &[usize]) -> tubal::Result<Arc<dyn TubePlan<f64, f64>>> {
        Ok(Arc::new(YieldingPlan(Dct.plan(tubes)?)))
    }
}

impl TubePlan<f64, f64> for YieldingPlan {
    fn slices(&self) -> usize {
        self.0.slices()
    }

    fn scratch_len(&self, count: usize) -> usize {
        self.0.scratch_len(count)
    }

    fn forward(&self, tubes: &[f64], spectra: &mut [f64], scratch: &mut [f64]) {
        rayon::yield_now();
        self.0.forward(tubes, spectra, scratch);
    }

    fn inverse(&self, spectra: &[f64], tubes: &mut [f64], scratch: &mut [f64]) {
        rayon::yield_now();
        self.0.inverse(spectra, tubes, scratch);
    }

    fn gain(&self) -> Option<f64> {
        self.0.gain()
    }
}

/// Runs each operation that calls a plan in parallel, on a tensor that needs several tasks.
fn run_parallel_operations(transform: &impl Transform<f64>) -> [Tensor<f64, 3>; 3] {
    let tensor = Tensor::<f64, 3>::random([600, 4, 64], 0);
    let right = Tensor::random([4, 2, 64], 1);
    let left = tensor.under(transform);
    [
        left.t_product(&right.under(transform)).unwrap().into_tensor(),
        left.t_transpose().unwrap().into_tensor(),
        Compression::to_error(0.5).run(left).unwrap().decompress().unwrap(),
    ]
}

#[test]
fn plan_that_yields_to_rayon_does_not_deadlock() {
    // With one thread, the yielded job always runs on the thread that holds a workspace.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (sender, receiver) = mpsc::channel();
    pool.spawn(move || sender.send(run_parallel_operations(&YieldingDct)).unwrap());
    let actual = receiver.recv_timeout(Duration::from_secs(120)).expect("the operations deadlock");
    assert!(actual == run_parallel_operations(&Dct));
}
