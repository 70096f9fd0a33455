import { count } from '../../base/text.ts'
import type { Status } from '../report.ts'
import { byId, setText, svg } from './dom.ts'

const PLOT = { left: 40, right: 416, top: 10, bottom: 100, seconds: 120 }

/** The next of 2, 4, 10, 20, 40 and so on, so that the middle line is a round number too. */
function axisTop(peak: number): number {
  const decade = 10 ** Math.floor(Math.log10(Math.max(1, peak)))
  return decade * ([2, 4].find((step) => step * decade >= peak) ?? 10)
}

export function drawRates({ rates }: Status): void {
  const top = axisTop(Math.max(0, ...rates.flatMap(({ messages, drops }) => [messages, drops])))
  const x = (index: number): number =>
    PLOT.right - ((rates.length - 1 - index) * (PLOT.right - PLOT.left)) / PLOT.seconds
  const y = (value: number): number => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top)
  const series = (['messages', 'drops'] as const).map((name) => {
    setText(`${name}-now`, count(rates.at(-1)?.[name] ?? 0, name === 'drops' ? 'drop' : 'message'))
    return svg('polyline', {
      class: name,
      points: rates.map((rate, index) => `${x(index)},${y(rate[name])}`).join(' '),
    })
  })
  const grid = [0, top / 2, top].flatMap((value) => [
    svg('line', { x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
    svg(
      'text',
      { x: PLOT.left - 8, y: y(value) + 4, 'text-anchor': 'end' },
      value.toLocaleString('en', { notation: 'compact' }),
    ),
  ])
  byId('rates').replaceChildren(
    svg(
      'svg',
      { viewBox: '0 0 420 122', role: 'img', 'aria-label': 'Messages and drops a second, over two minutes' },
      ...grid,
      svg('text', { x: PLOT.left, y: 118 }, '2 min ago'),
      svg('text', { x: PLOT.right, y: 118, 'text-anchor': 'end' }, 'now'),
      ...series.reverse(),
    ),
  )
}
