import { join } from 'node:path'
import minecraftData from 'minecraft-data'
import { expect, test } from 'vitest'
import { CHANNEL, freePort, tempDir, until } from '../support/basics.ts'
import { craftbus } from '../support/command.ts'
import { connectPlayer, joinPlayer, startBackend } from '../support/minecraft.ts'
import { launch, startRelay, tokenOf } from '../support/relay.ts'
import { JAVA, program } from './java.ts'

test('a Minestom server with a real client exchanges messages with a Node backend and a linked service', async () => {
  const port = await freePort()
  const minestom = launch(JAVA, program('Backend', `${port}`))
  await minestom.says('listening')
  const lobby = await startBackend('lobby', '1.21.4')
  const relay = await startRelay({ servers: { minestom: port, lobby: lobby.port }, services: ['bot'] })
  const bot = await relay.service('bot')
  await joinPlayer(relay.port('lobby'))
  const player = await joinPlayer(relay.port('minestom'), '26.1')
  await minestom.says('spawned')
  await minestom.says(`registered ${CHANNEL}`)

  expect(await craftbus(['doctor', '-c', relay.path])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('note not-listening/minestom'),
  })

  player.client.write('custom_payload', { channel: CHANNEL, data: Buffer.from('forged') })
  await until(() => relay.logger.has('a client on minestom'))
  const payloads = ['§aHi 😀', 'é'.repeat(14_000)]
  for (const payload of payloads) {
    lobby.bus.publish('t', payload)
    await minestom.says(`heard t from lobby: ${payload}`)
    bot.bus.publish('t', payload)
    await minestom.says(`heard t from bot: ${payload}`)
    minestom.child.stdin.write(`java ${payload}\n`)
    await until(() => [lobby, bot].every(({ heard }) => heard.includes(`java ${payload}`)))
  }
  expect(minestom.output).not.toContain('malformed')
  expect([player.channels.includes(CHANNEL), player.client.ended]).toEqual([false, false])
}, 600_000)

test("on two Minestom servers, a client's items follow it through a switch in which the new connection opens first", async () => {
  const relay = await startRelay({ services: { fleet: { names: ['*'] } } })
  const database = `jdbc:sqlite:${join(tempDir(), 'network.db')}`
  const start = async (id) => {
    const port = await freePort()
    const args = program('ItemServer', `${port}`, relay.url, tokenOf('fleet'), id, database)
    return Object.assign(launch(JAVA, args), { port })
  }
  const [hub, game] = [await start('hub'), await start('game')]
  for (const server of [hub, game]) await server.says('listening')

  /** What the client itself has been told that it holds. */
  const enter = async ({ port }) => {
    const { client, quit } = connectPlayer(port, '26.1', { username: 'Alex' })
    const slots = new Map()
    const said = []
    client.on('window_items', ({ items }) => items.slice(36, 45).map((item, slot) => slots.set(slot, item)))
    client.on('set_player_inventory', ({ slotId, contents }) => slots.set(slotId, contents))
    client.on('system_chat', ({ content }) => said.push(JSON.stringify(content)))
    const hears = (text) => until(() => said.some((line) => line.includes(text)))
    await hears('ready')
    const nameOf = ({ itemId, itemCount }) => `${itemCount} ${minecraftData('26.1').items[itemId].name}`
    return {
      quit,
      items: () => [...slots.values()].filter(({ itemCount }) => itemCount > 0).map(nameOf),
      take: (item, answer) => {
        client.write('chat_command', { command: `take ${item}` })
        return hears(`${answer} ${item}`)
      },
    }
  }

  const first = await enter(hub)
  await first.take('diamond', 'took')
  const second = await enter(game)
  expect(second.items()).toEqual(['1 diamond'])
  await first.take('emerald', 'too frozen for')
  await second.take('apple', 'took')
  first.quit()
  await hub.says('quit')
  expect((await enter(hub)).items()).toEqual(['1 diamond', '1 apple'])
  for (const server of [hub, game]) await server.says('ended HANDED_OVER')
}, 600_000)
