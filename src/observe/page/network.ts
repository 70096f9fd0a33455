import { groupBy } from '../../base/group-by.ts'
import { printable } from '../../base/text.ts'
import type { Status } from '../report.ts'
import { byId, fill, html } from './dom.ts'
import { type Tile, tilesOf } from './tiles.ts'

const PROBLEMS = 'Problems'
/** A larger group starts closed. */
const MAX_OPEN = 18

interface Group {
  element: HTMLDetailsElement
  summary: HTMLElement
  list: HTMLElement
  /** Unset until the reader opens or closes it. */
  chosen?: 'open' | 'closed'
}

const byName = new Intl.Collator('en', { numeric: true }).compare

function inOrder(a: Tile, b: Tile): number {
  return (
    Number(b.health === 'bad') - Number(a.health === 'bad') ||
    (a.leftMsAgo ?? 0) - (b.leftMsAgo ?? 0) ||
    byName(a.name, b.name)
  )
}

function drawTile({ name, detail, health }: Tile): HTMLElement {
  return html('li', `node ${health}`, html('b', '', printable(name)), ' ', html('span', '', printable(detail)))
}

/** Every server and service, in groups, with the ones that have a problem first. */
export class NetworkView {
  readonly #search = byId<HTMLInputElement>('search')
  readonly #groups = new Map<string, Group>()
  #tiles: Tile[] = []

  constructor() {
    this.#search.addEventListener('input', () => this.#draw())
  }

  show(status: Status): void {
    this.#tiles = tilesOf(status)
    this.#draw()
  }

  #draw(): void {
    const wanted = this.#search.value.trim().toLowerCase()
    const matching = this.#tiles.filter(({ name, detail }) => `${name} ${detail}`.toLowerCase().includes(wanted))
    const groups = groupBy(matching, ({ health, group }) => (health === 'bad' || health === 'warn' ? PROBLEMS : group))
    const shown = [...new Map<string, Tile[]>([[PROBLEMS, []], ...groups])]
      .filter(([, tiles]) => tiles.length > 0)
      .map(([title, tiles]) => this.#drawGroup(title, tiles, wanted !== ''))
    const network = byId('network')
    if (shown.length === 0)
      fill(network, [html('p', 'dim', wanted ? 'Nothing matches.' : 'The config has no servers or services.')])
    // Moving a group would take the focus from it.
    else if (
      shown.length !== network.childElementCount ||
      shown.some((group, index) => network.children[index] !== group)
    )
      network.replaceChildren(...shown)
  }

  #drawGroup(title: string, tiles: Tile[], searching: boolean): HTMLElement {
    const { element, summary, list, chosen } = this.#group(title)
    const idle = tiles.filter(({ health }) => health === 'idle').length
    const lost = tiles.filter(({ health }) => health === 'lost').length
    fill(summary, [
      html('b', '', printable(title)),
      html(
        'span',
        'dim',
        ` ${tiles.length}${idle > 0 ? `, ${idle} idle` : ''}${lost > 0 ? `, ${lost} with no goodbye` : ''}`,
      ),
    ])
    fill(list, tiles.toSorted(inOrder).map(drawTile))
    element.open = searching || (chosen ? chosen === 'open' : title === PROBLEMS || tiles.length <= MAX_OPEN)
    return element
  }

  #group(title: string): Group {
    const known = this.#groups.get(title)
    if (known) return known
    const [summary, list] = [html('summary', ''), html('ul', 'tiles')]
    const element = html('details', title === PROBLEMS ? 'problems' : '', summary, list) as HTMLDetailsElement
    const group: Group = { element, summary, list }
    summary.addEventListener('click', () => {
      group.chosen = element.open ? 'closed' : 'open'
    })
    this.#groups.set(title, group)
    return group
  }
}
