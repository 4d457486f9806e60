"""For learners that no peer has: the nearest job in scikit-learn, which is never a larger one."""

import numpy as np
from sklearn import cluster, ensemble, impute, linear_model, neural_network, preprocessing, tree
from sklearn.pipeline import make_pipeline


def entropy_tree(settings):
    return tree.DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)


def gaussian_units(output):
    def bells(distances):
        return np.exp(-((distances / distances.min(axis=1).mean()) ** 2) / 2)

    centres = cluster.KMeans(100, max_iter=20, random_state=0)
    return make_pipeline(centres, preprocessing.FunctionTransformer(bells), output)


def machine_under_logistic_output(settings):
    units = neural_network.BernoulliRBM(*settings["hidden_layer_sizes"], random_state=0)
    return make_pipeline(
        preprocessing.MaxAbsScaler(),
        units.set_params(n_iter=settings["pretrain_iter"]),
        neural_network.MLPClassifier((), max_iter=settings["max_iter"], random_state=0),
    )


def imputer_and_scaler(settings):
    return make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler())


STAND_INS = {
    "NumericEncoder": imputer_and_scaler,
    "C45Classifier": entropy_tree,
    "ID3Classifier": entropy_tree,
    "MajorityBoostClassifier": lambda _: ensemble.AdaBoostClassifier(n_estimators=2),
    "MixtureDensityRegressor": lambda settings: neural_network.MLPRegressor(
        **settings, random_state=0
    ),
    "RBFNetworkClassifier": lambda settings: gaussian_units(
        linear_model.LogisticRegression(**settings)
    ),
    "RBFNetworkRegressor": lambda _: gaussian_units(linear_model.Ridge(1e-3)),
    "DeepBeliefClassifier": machine_under_logistic_output,
}
