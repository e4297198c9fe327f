//! The experiments of Bibi and Ghanem, *High Order Tensor Formulation for Convolutional Sparse
//! Coding* (ICCV 2017). docs/papers.md has the results.
//!
//! ```sh
//! cargo run --release --features cli --example tcsc_paper -- DATA
//! cargo run --release --features cli --example tcsc_paper -- --quick
//! ```

#[path = "../study/mod.rs"]
mod study;

mod baselines;
mod filter_count;
mod setup;
mod video;

fn main() -> std::process::ExitCode {
    study::Study::run_experiments(|study| {
        let setup = setup::Setup::new(study)?;
        baselines::run_experiment(study, &setup)?;
        filter_count::run_experiment(study, &setup)?;
        video::run_experiment(study, &setup)
    })
}
