import { groupBy } from '../../base/group-by.ts'
import { printable } from '../../base/text.ts'
import type { Status } from '../report.ts'
import { byId, folded, html, keyed } from './dom.ts'
import { fill } from './redraw.ts'
import { type Tile, tilesOf } from './tiles.ts'

const PROBLEMS = 'Problems'
/** A larger group starts closed. */
const MAX_OPEN = 18

const byName = new Intl.Collator('en', { numeric: true }).compare

function worstFirst(a: Tile, b: Tile): number {
  return (
    Number(b.health === 'bad') - Number(a.health === 'bad') ||
    (b.times ?? 0) - (a.times ?? 0) ||
    (a.msAgo ?? 0) - (b.msAgo ?? 0) ||
    byName(a.name, b.name)
  )
}

/** A UUID is found with or without its dashes. */
const searchable = (text: string): string => text.toLowerCase().replaceAll('-', '')

function drawTile({ name, detail, health, channels = [] }: Tile): HTMLElement {
  const lines = [html('b', '', printable(name)), ' ', html('span', '', printable(detail))]
  if (channels.length > 0) lines.push(' ', html('small', '', channels.join(', ')))
  return keyed(name, html('li', `node ${health}`, ...lines))
}

function drawGroup(title: string, tiles: Tile[], isSearching: boolean): HTMLElement {
  const idle = tiles.filter(({ health }) => health === 'idle').length
  const lost = tiles.filter(({ health }) => health === 'lost').length
  const counts = ` ${tiles.length}${idle > 0 ? `, ${idle} idle` : ''}${lost > 0 ? `, ${lost} with no goodbye` : ''}`
  const heading = html('span', '', html('b', '', printable(title)), html('span', 'dim', counts))
  const group = folded(title, heading, html('ul', 'tiles', ...tiles.toSorted(worstFirst).map(drawTile)))
  group.open = isSearching || title === PROBLEMS || tiles.length <= MAX_OPEN
  return group
}

/** Every server, service and troubled lease, in groups, with the problems first. */
export class NetworkView {
  readonly #search = byId<HTMLInputElement>('search')
  #tiles: Tile[] = []

  constructor() {
    this.#search.addEventListener('input', () => {
      // Only a new group is opened for the reader.
      for (const id of ['problems', 'groups']) byId(id).replaceChildren()
      this.#draw()
    })
  }

  show(status: Status): void {
    this.#tiles = tilesOf(status)
    this.#draw()
  }

  #draw(): void {
    const wanted = searchable(this.#search.value.trim())
    const matching = this.#tiles.filter(({ name, detail, channels = [] }) =>
      searchable([name, detail, ...channels].join(' ')).includes(wanted),
    )
    const isProblem = ({ health }: Tile): boolean => health === 'bad' || health === 'warn'
    const draw = (tiles: Tile[], titleOf: (tile: Tile) => string): HTMLElement[] =>
      [...groupBy(tiles, titleOf)].map(([title, alike]) => drawGroup(title, alike, wanted !== ''))
    const problems = draw(matching.filter(isProblem), () => PROBLEMS)
    const groups = draw(
      matching.filter((tile) => !isProblem(tile)),
      ({ group }) => group,
    )
    const none = html('p', 'dim', wanted ? 'Nothing matches.' : 'The config has no servers or services.')
    fill(byId('problems'), problems)
    fill(byId('groups'), matching.length > 0 ? groups : [none])
  }
}
