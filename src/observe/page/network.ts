import { clip, count } from '../../base/text.ts'
import type { BackendStatus, Status } from '../report.ts'
import { byId, svg } from './dom.ts'

interface Box {
  name: string
  detail: string
  health: 'good' | 'idle' | 'warn' | 'bad'
}

const WIDTH = 640
const BOX = { width: 200, height: 48, step: 58 }
const RELAY_WIDTH = 104

const OUTBOX_HEALTH = { reader: 'good', standby: 'idle', connecting: 'warn', down: 'bad' } as const

function backendBox({ name, up, players, carriers, queued, links }: BackendStatus, { findings }: Status): Box {
  if (!up) return { name, detail: 'down', health: 'bad' }
  const troubled = findings.some(({ id }) => !id.startsWith('no-carrier/') && id.split('/').includes(name))
  const notes = [`${links > 0 ? 'linked, ' : ''}${players === 0 ? 'empty' : count(players, 'player')}`]
  if (players > 0 && carriers + links === 0) notes.push('no carrier')
  if (queued > 0) notes.push(`${queued} queued`)
  if (troubled) notes.push('see doctor')
  return {
    name,
    detail: notes.join(' · '),
    health: notes.length > 1 ? 'warn' : players + links === 0 ? 'idle' : 'good',
  }
}

function column(boxes: Box[], side: 'left' | 'right', height: number): SVGElement[] {
  const x = side === 'left' ? 1 : WIDTH - BOX.width - 1
  const from = side === 'left' ? x + BOX.width : x
  const to = (WIDTH + (side === 'left' ? -RELAY_WIDTH : RELAY_WIDTH)) / 2
  const bend = (from + to) / 2
  return boxes.map(({ name, detail, health }, index) => {
    const y = height / 2 + (index - (boxes.length - 1) / 2) * BOX.step
    return svg(
      'g',
      { class: `node ${health}` },
      svg('title', {}, `${name}: ${detail}`),
      svg('path', { d: `M${from} ${y} C${bend} ${y} ${bend} ${height / 2} ${to} ${height / 2}` }),
      svg('rect', { x, y: y - BOX.height / 2, width: BOX.width, height: BOX.height, rx: 8 }),
      svg('circle', { cx: x + 18, cy: y, r: 5 }),
      svg('text', { x: x + 34, y: y - 3, class: 'name' }, clip(name, 19)),
      svg('text', { x: x + 34, y: y + 14 }, clip(detail, 28)),
    )
  })
}

/** Services and the broker on the left, backends on the right, the relay between them. */
export function drawNetwork(status: Status): void {
  const backends = status.backends.map((backend) => backendBox(backend, status))
  const others = status.services.map(
    ({ name, links }): Box => ({
      name,
      detail: links > 0 ? 'service · linked' : 'service · not linked',
      health: links > 0 ? 'good' : 'idle',
    }),
  )
  if (status.broker) {
    const { connected } = status.broker
    others.push({ name: 'broker', detail: connected ? 'connected' : 'down', health: connected ? 'good' : 'bad' })
  }
  if (status.outbox) {
    const { role, backlog } = status.outbox
    others.push({ name: 'outbox', detail: `${role} · backlog ${backlog}`, health: OUTBOX_HEALTH[role] })
  }
  const height = Math.max(3, backends.length, others.length) * BOX.step
  byId('network').replaceChildren(
    svg(
      'svg',
      { viewBox: `0 0 ${WIDTH} ${height}`, role: 'img', 'aria-label': 'The network' },
      ...column(others, 'left', height),
      ...column(backends, 'right', height),
      svg('rect', {
        class: 'relay',
        x: (WIDTH - RELAY_WIDTH) / 2,
        y: height / 2 - 22,
        width: RELAY_WIDTH,
        height: 44,
        rx: 22,
      }),
      svg('text', { class: 'relay', x: WIDTH / 2, y: height / 2 + 5 }, 'relay'),
    ),
  )
}
