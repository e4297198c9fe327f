//! `svd --transform` and `pca` against the typed API.


use tubal::prelude::*;

use super::fixture::CliFixture;

fn read_member<const N: usize>(fixture: &CliFixture, member: &str) -> Tensor<f64, N> {
    fixture.read_array(&format!("out.npz:{member}")).into_tensor().unwrap()
}

#[test]
fn svd_under_pca_transform_writes_its_matrices() {
    let fixture = CliFixture::new();
    let a = Tensor::<f64, 4>::random([4, 3, 5, 2], 0);
    fixture.write_array("a.npy", a.clone());
    fixture.run("svd a.npy --transform pca --rank 2 -o out.npz");
    let transform = Matrices::principal_components(&a).unwrap();
    assert_eq!(read_member(&fixture, "transform1"), transform.matrices()[1]);
    assert_eq!(&read_member(&fixture, "u"), a.under(&transform).t_svd_truncated(2).unwrap().u.tensor());
    fixture.run("svd a.npy --transform dct -o out.npz");
    assert_eq!(&read_member(&fixture, "s"), a.under(&Dct).t_svd().unwrap().s.tensor());
}

#[test]
fn pca_writes_scores_and_loadings() {
    let fixture = CliFixture::new();
    let samples = Tensor::<f64, 3>::random([9, 6, 5], 0);
    fixture.write_array("x.npy", samples.clone());
    assert_eq!(fixture.run("pca x.npy --components 3 -o out.npz")["components"], 3);
    let expected = TensorPca::new().components(3).fit(&samples, &Dct).unwrap();
    assert_eq!(read_member(&fixture, "scores"), expected.scores);
    assert_eq!(&read_member(&fixture, "loadings"), expected.model.loadings());
    assert_eq!(fixture.run("pca x.npy --transform dft -o out.npz")["type"], "complex128");
    fixture.assert_fails("pca x.npy --variance 2 -o out.npz", 1, &["variance"]);
}
