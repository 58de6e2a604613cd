import numpy as np

from fairstream_eval.learners.copying import copy_model


def test_the_named_parts_of_a_vector_stay_parts_of_its_copy():
    vector = np.zeros(6)
    copied = copy_model({"weights": vector[:4].reshape(2, 2).T, "bias": vector[5:], "all": vector})
    copied["all"] += np.arange(6)
    assert (copied["weights"].tolist(), copied["bias"].tolist()) == ([[0, 2], [1, 3]], [5])
    assert not vector.any()
