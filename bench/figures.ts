// Rounds in, medians and ranges out. Nothing here can report the best round alone.

export const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]))

export const quantile = (values, q) =>
  Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * q))]
export const median = (values) => quantile(values, 0.5)

/** Runs every candidate once a round, in an order that turns. Each figure comes back as the list of its rounds. */
export async function interleaved(candidates, rounds = 5) {
  const names = Object.keys(candidates)
  const runs = mapValues(candidates, () => [])
  for (let round = 0; round < rounds; round++) {
    for (const index of names.keys()) {
      const name = names[(index + round) % names.length]
      runs[name].push(await candidates[name]())
    }
  }
  return mapValues(runs, (results) => mapValues(results[0], (_, figure) => results.map((result) => result[figure])))
}

/** The rounds of a lone candidate. */
export const repeated = async (candidate, rounds) => (await interleaved({ candidate }, rounds)).candidate

/** Round by round, so that a drift in the machine's speed falls on both sides. */
export const ratio = (figure, a, b) => a[figure].map((value, round) => value / b[figure][round])

/** Rounds as "median (lowest to highest)". A count, or a figure that never varied, is one number. */
function show(figure, digits) {
  const rounds = [figure].flat()
  const number = (value) =>
    value.toLocaleString('en', Number.isInteger(value) ? {} : { maximumSignificantDigits: digits })
  const [low, middle, high] = [0, 0.5, 1].map((q) => number(quantile(rounds, q)))
  return low === high ? middle : `${middle} (${low} to ${high})`
}

/** In Markdown, as docs/performance.md has it. `results` has a column for each candidate and a row for each figure. */
export function table(title, results) {
  const columns = Object.values(results)
  const figures = [...new Set(columns.flatMap(Object.keys))]
  const rows = [
    ['', ...Object.keys(results)],
    ...figures.map((figure) => [figure, ...columns.map((column) => (figure in column ? show(column[figure], 3) : ''))]),
  ]
  const widths = rows[0].map((_, i) => Math.max(...rows.map((row) => row[i].length)))
  const rule = widths.map((width) => '-'.repeat(width))
  const line = (row) => `| ${row.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`
  console.log(`\n${title}\n\n${rows.toSpliced(1, 0, rule).map(line).join('\n')}\n`)
}

/** Prints a figure against its target, which its median must meet. A miss makes the run exit with 1. */
export function target(what, figure, { atMost, atLeast, under }) {
  const value = median([figure].flat())
  const [met, bound] =
    under !== undefined
      ? [value < under, `under ${under}`]
      : atMost !== undefined
        ? [value <= atMost, `at most ${atMost}`]
        : [value >= atLeast, `at least ${atLeast}`]
  if (!met) process.exitCode = 1
  // Three digits would round 99.98 up to its target of 99.99.
  console.log(`${met ? 'met   ' : 'MISSED'} ${what}: ${show(figure, value > 99 ? 5 : 3)}, target ${bound}`)
}

/** Prints a figure that has no target. */
export function note(what, figure) {
  console.log(`       ${what}: ${show(figure, 3)}`)
}
