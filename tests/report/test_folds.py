import numpy as np

from knearest.report.folds import assign_folds


def test_each_fold_gets_its_share_of_each_class():
    classes = np.repeat([0, 1, 2], [100, 45, 5])
    folds = assign_folds(5, classes, None, seed=0)
    for fold in range(5):
        assert np.bincount(classes[folds == fold]).tolist() == [20, 9, 1]
    assert (folds == assign_folds(5, classes, None, seed=0)).all()
    assert (folds != assign_folds(5, classes, None, seed=1)).any()


def test_groups_stay_whole_and_folds_stay_even():
    groups = np.random.default_rng(0).integers(0, 40, 1000)
    folds = assign_folds(5, np.zeros(1000), groups, seed=0)
    assert all(len(set(folds[groups == group])) == 1 for group in range(40))
    assert np.ptp(np.bincount(folds)) < 20
