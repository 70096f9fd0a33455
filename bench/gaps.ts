import { interleaved, mapValues, ratio, table, target } from './figures.ts'
import { worker } from './measure.ts'

const SIZES = { '10,000 keys': 10_000, '100,000 keys': 100_000 }
const ROUNDS = 9
/** A cost in proportion to the size would give 10. The slack is for the processor's caches, which hold fewer keys. */
const FLAT = 1.5

export async function gaps() {
  for (const method of ['load', 'loadMany']) {
    // A process for each, so that the small cache does not pay for collecting the large one's heap.
    const members = mapValues(SIZES, () => worker('gaps-worker.ts'))
    for (const [name, size] of Object.entries(SIZES)) await members[name].call('fill', method, size)
    const candidates = mapValues(
      members,
      ({ call }) =>
        () =>
          call('round'),
    )
    await interleaved(candidates, 1)
    const results = await interleaved(candidates, ROUNDS)
    table(`Gaps from 200 origins, with ${method}`, results)
    const [small, large] = Object.values(results)
    for (const figure of Object.keys(small))
      target(`${figure}, 100,000 keys against 10,000`, ratio(figure, large, small), { atMost: FLAT })
    for (const { kill } of Object.values(members)) kill()
  }
}
