from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, PolynomialFeatures, StandardScaler

import edgehash
from edgehash import FlowHasher, Index, InputError
from edgehash_export.onnx_encoder import check_model, encoder_model


def run(model, vectors):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: vectors})


@pytest.mark.parametrize(("metric", "bits"), [("euclidean", 64), ("cosine", 70), ("dot", 10)])
def test_the_graph_packs_the_codes_that_the_index_holds(trained, items, tmp_path, metric, bits):
    folder = edgehash.export(trained("hamming", metric, bits), items, tmp_path / "b")
    margins, codes = run(folder / "encoder.onnx", items)
    differing = np.unpackbits(codes ^ Index(folder).codes().view(np.uint8), axis=1, bitorder="little")
    assert not differing[:, bits:].any()
    assert (np.abs(margins[differing[:, :bits] == 1]) < 1e-4 * margins.std()).all()


def test_its_projections_find_what_the_raw_weights_do(bundle, queries):
    index, projections = Index(bundle), run(bundle / "encoder.onnx", queries)[0]
    assert (index.search(queries, projections=projections).ids == index.search(queries).ids).mean() > 0.98
    assert (index.search(queries, projections=-projections).ids == index.search(queries).ids).mean() < 0.1


def test_it_keeps_to_what_old_and_reduced_runtimes_have(bundle):
    model = onnx.load(bundle / "encoder.onnx")
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (
        7,
        [("", 13)],
    )
    assert {end.type.tensor_type.elem_type for end in (*model.graph.input, *model.graph.output)} <= {1, 2}


def test_the_check_notices_a_wrong_graph(model, items):
    wrong = encoder_model(replace(model.encoder, centre=model.encoder.centre + 0.1))
    with pytest.raises(InputError, match="disagree"):
        check_model(wrong, model.encoder, items)


@pytest.mark.parametrize("scoring", ["hamming", "weighted"])
def test_a_pipeline_exports_whole_and_folds_into_a_bundle(items, queries, tmp_path, scoring):
    hasher = FlowHasher(bits=32, scoring=scoring, effort=0.1)
    steps = StandardScaler(), Normalizer(), PCA(17, whiten=True), VarianceThreshold(), MinMaxScaler()
    pipeline = make_pipeline(*steps, hasher).fit(items)
    [converted] = run(to_onnx(pipeline, items[:1]).SerializeToString(), queries)
    assert np.isclose(converted, pipeline.transform(queries), atol=1e-3).mean() > 0.99

    folded = Index(edgehash.export(pipeline, items, tmp_path / "folded"))
    plain = Index(edgehash.export(hasher, pipeline[:-1].transform(items), tmp_path / "plain"))
    expected = plain.search(pipeline[:-1].transform(queries), 1).ids
    assert (folded.search(queries, 3).ids == expected).any(axis=1).mean() > 0.95


@pytest.mark.parametrize("step", [PolynomialFeatures(), Normalizer("l1"), MinMaxScaler(clip=True)])
def test_other_steps_are_refused_by_name(items, tmp_path, step):
    few = items[:300, :4]
    pipeline = make_pipeline(step, FlowHasher(bits=8, effort=0.1)).fit(few)
    with pytest.raises(InputError, match=type(step).__name__):
        edgehash.export(pipeline, few, tmp_path / "b")
