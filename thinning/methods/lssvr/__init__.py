"""The default method: a sparse least-squares support-vector regression in each cell.

`planning` learns the kernel and prepares the jobs. `rounds` sends them to the workers three times: `choosing` picks the
points in the first two rounds, and `refitting` fits on them in the third. `values` turns the fits into what is written.

The words used here:

point       one distinct position; coincident rows are merged into one
sheet       the points that may share a fit: one layer, category and span of time
curve       a space-filling curve, along which a sheet's points are sorted
population  one instrument's points, all with a background or all without; each has its own kernel
pool        the mean of a few close points, which the fits then see in their place
patch       what one fit sees: a Voronoi cell's own points, and a halo of its neighbours'
entry       one point in one patch
term        a kept point in one patch, where it carries a kernel
batch       the patches that go to a worker together
gain        how much keeping a point lowers its patch's squared misfit
appeal      a factor on the gain, from 0 to 1, for what else makes a point worth keeping
"""
