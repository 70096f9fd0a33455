import { expect, onTestFinished, test, vi } from 'vitest'
import { Receivers } from '../../../src/edges/pipes/receivers.ts'
import { Monitor } from '../../../src/observe/monitor.ts'
import { Observers } from '../../../src/relay/observers.ts'

const CHANNEL = 'test:sync'

function flooded() {
  vi.useFakeTimers({ toFake: ['performance'] })
  onTestFinished(() => vi.useRealTimers())
  const logger = { debug() {}, info() {}, warn() {}, error() {} }
  const receivers = new Receivers(new Observers(logger), logger)
  const monitor = new Monitor(logger)
  onTestFinished(() => monitor.close())
  const add = (name, outcomeFor) => {
    const receiver = { name, kind: 'backend', deliver: vi.fn(({ sender }) => receiver.outcomeFor(sender)), outcomeFor }
    receivers.add(receiver)
    return receiver
  }
  const full = Array.from({ length: 20 }, (_, i) =>
    add(`s${i}`, (sender) => (sender === 'bot' ? 'overflow' : 'queued')),
  )
  const send = (sender) => {
    const envelope = { channel: CHANNEL, data: new Uint8Array(), from: { name: sender, kind: 'service' }, sender }
    const deliveries = receivers.offer(envelope)
    monitor.routed(envelope, deliveries)
    return deliveries
  }
  return { receivers, monitor, add, full, send }
}

test('full queues are asked once a moment about a flood, and every drop is still reported and counted', () => {
  const { monitor, full, send } = flooded()
  for (let i = 0; i < 100; i++) expect(send('bot').map(({ outcome }) => outcome)).toEqual(Array(20).fill('overflow'))
  expect(full[0].deliver).toHaveBeenCalledTimes(1)
  expect(full.map((each) => monitor.of(each).missed.get('overflow').count)).toEqual(Array(20).fill(100))
  full[3].outcomeFor = () => 'sent'
  vi.advanceTimersByTime(21)
  expect(send('bot')[3]).toEqual({ to: full[3], outcome: 'sent' })
})

test('a flood changes nothing for other senders, or for receivers that come and go during it', () => {
  const { receivers, monitor, add, full, send } = flooded()
  send('bot')
  expect(new Set(send('hub').map(({ outcome }) => outcome))).toEqual(new Set(['queued']))
  const late = add('late', () => 'sent')
  expect(send('bot').at(-1)).toEqual({ to: late, outcome: 'sent' })
  receivers.delete(full[0])
  expect(send('bot').map(({ to }) => to)).toEqual([...full.slice(1), late])
  expect([monitor.of(late).delivered, monitor.of(full[0]).missed.get('overflow').count]).toEqual([2, 2])
})
