"""The garlic paper (Ciencia Rural, 2024). Errors are normal, logistic, Laplace and t, in turn."""

# For each of the errors: alpha, beta, gamma, tau and DIC.
TABLE_1 = {
    "logistic": [
        [22.70, 39390, 0.10, 2.85, 8.21],
        [22.70, 38460, 0.10, 2.76, 9.84],
        [22.70, 39530, 0.10, 2.28, 9.38],
        [22.72, 41580, 0.10, 4.91, 6.94],
    ],
    "Gompertz": [
        [22.74, 1462, 0.07, 1.34, 8.51],
        [22.76, 1513, 0.07, 2.78, 7.71],
        [22.74, 1603, 0.07, 2.40, 7.23],
        [22.75, 1573, 0.07, 5.16, 4.94],
    ],
}
NU = {"logistic": 48.71, "Gompertz": 46.16}
BAYES_FACTORS = [1.2454, 0.9607, 1.7727, 1.2374]
