# Each pixel has a matrix along i and j. The right-hand side is the sum of each of its rows.
plugins: [liblu_solve.so]
stages:
  - reduce: {id: sums, op: sum, axes: j}
  - lu_solve: {from: source, rhs: sums, ridge: 6}
