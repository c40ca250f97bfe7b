//! The statements that generated kernels and functions consist of.

use rand::RngExt;
use rand::rngs::SmallRng;

/// The statements use the variables `a`, `b`, `c`, `p`, `i`, `n` and `weights`.
pub fn generate_arithmetic(rng: &mut SmallRng, statement_count: usize) -> String {
    let generate_statement = |_| {
        let [x, y, z] = [['a', 'b', 'c'], ['b', 'c', 'a'], ['c', 'a', 'b']][rng.random_range(0..3)];
        let (offset, weight) = (rng.random_range(1..500), rng.random_range(0..64));
        match rng.random_range(0..5) {
            0 => format!("{x} += {y} / (p[i + {offset} * n] + weights[{weight}]);\n"),
            1 => format!(
                "if ({x} > p[i - {offset}]) {{ p[i + {offset}] = {y}; {z} = {z} * {x} - p[{offset} * i]; }}\n"
            ),
            2 => format!(
                "for (int j = 0; j < 4; j++) {x} = {x} * {z} + p[i + j * n + {offset}] * weights[j + {}];\n",
                weight / 2
            ),
            3 => format!(
                "{x} = __builtin_fmax({y} * {offset}.5, __builtin_fabs({z} - p[(i + {offset}) % n]));\n"
            ),
            _ => format!("{x} -= ({y} - p[i + {offset}]) * ({z} + p[i - {offset} * n]);\n"),
        }
    };
    (0..statement_count).map(generate_statement).collect()
}
