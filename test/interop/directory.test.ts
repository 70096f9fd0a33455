// Java and TypeScript player directories together, on a real relay.
import { expect, onTestFinished, test } from 'vitest'
import { CHANNEL, numbers, until } from '../support/basics.ts'
import { typeScriptMember } from '../support/driven.ts'
import { startRelay, tokenOf } from '../support/relay.ts'
import { startJvm } from './java-members.ts'

const about = (name, { events }) => events.filter((event) => event.startsWith(`${name} `))
const DATA = '€'.repeat(256)
const places = async (member) =>
  (await member.call('players')).map((p) => `${p.uuid} ${p.name} ${p.serverId} ${p.data}`).sort()
const at = (id, names) => names.map((name) => `uuid-of-${name} ${name} ${id} ${DATA}`)

/** One test, since it ends by killing its JVM, and a JVM is slow to start. */
test('directories of both languages share their players, and a killed JVM leaves no ghost', async () => {
  const [jvm, { url }] = await Promise.all([startJvm(), startRelay({ services: ['java', 'node', 'java2', 'node2'] })])
  onTestFinished(jvm.kill)
  async function join(id) {
    const isJava = id.startsWith('java')
    const member = await (isJava ? jvm.open : typeScriptMember)({ urls: url, token: tokenOf(id), id, channel: CHANNEL })
    if (!isJava) onTestFinished(() => member.call('unregister'))
    await member.call('respond', 'who', 'echo')
    await member.call('directory')
    await member.call('register')
    return member
  }
  const [java, node] = [await join('java'), await join('node')]
  const bothHear = (event) => until(() => [java, node].every(({ events }) => events.includes(event)))

  // A switch each way is one move, and the old server's quit removes nobody.
  for (const [name, from, to] of [
    ['Notch', java, node],
    ['Alex', node, java],
  ]) {
    await from.call('addPlayers', name)
    await bothHear(`${name} joins ${from.id}`)
    await to.call('addPlayers', name)
    await bothHear(`${name} moves to ${to.id}`)
    await from.call('removePlayer', name)
    for (const asker of [from, to])
      expect(await asker.call('askPlayer', name.toUpperCase(), 'who', 'x')).toBe(`${asker.id}:x`)
  }

  // Lists of many messages reach the others as changes, and newcomers whole.
  const [javas, nodes] = ['j', 'n'].map((prefix) => numbers(1000, `${prefix}"\\\0\u2028😀\ud800${'€'.repeat(30)}`))
  await java.call('addPlayers', ...javas)
  await node.call('addPlayers', ...nodes)
  for (const member of [java, node]) await member.call('setData', DATA)
  const onNode = at('node', ['Notch', ...nodes]).sort()
  const everyone = [...at('java', ['Alex', ...javas]), ...onNode].sort()
  const [java2, node2] = [await join('java2'), await join('node2')]
  for (const member of [java, node, java2, node2]) {
    await until(() => member.events.filter((event) => event.includes(' joins ')).length >= everyone.length)
    await expect.poll(() => places(member), { timeout: 40_000 }).toEqual(everyone)
    expect(member.logs).toEqual([])
  }
  for (const member of [java, node]) {
    expect(about('Notch', member)).toEqual(['Notch joins java', 'Notch moves to node'])
    expect(about('Alex', member)).toEqual(['Alex joins node', 'Alex moves to java'])
  }

  // A directory that closes takes its players along, though its bus stays.
  for (const member of [java2, node2]) {
    await member.call('addPlayers', 'Steve')
    await bothHear(`Steve joins ${member.id}`)
    await member.call('closeDirectory')
    await bothHear(`Steve leaves ${member.id}`)
  }

  await jvm.kill()
  await until(() => node.events.includes('leave java'))
  expect(await places(node)).toEqual(onNode)
})
