// Holds the metadata hub's group events for 200 ms and writes a connection's together, as oneseat does.

using System.Buffers;
using System.Collections.Concurrent;
using Microsoft.AspNetCore.SignalR;
using Microsoft.AspNetCore.SignalR.Protocol;

namespace Peer;

public sealed class HeldGroups(ILogger<DefaultHubLifetimeManager<MetadataHub>> logger, IHubProtocol protocol)
    : DefaultHubLifetimeManager<MetadataHub>(logger)
{
    private static readonly TimeSpan Hold = TimeSpan.FromMilliseconds(200);

    private readonly Lock gate = new();
    private readonly ConcurrentDictionary<string, Member> members = [];
    private readonly Dictionary<string, HashSet<Member>> groups = [];

    public override Task OnConnectedAsync(HubConnectionContext connection)
    {
        members[connection.ConnectionId] = new Member(connection);
        return base.OnConnectedAsync(connection);
    }

    public override Task OnDisconnectedAsync(HubConnectionContext connection)
    {
        if (members.TryRemove(connection.ConnectionId, out var member))
        {
            lock (gate)
            {
                foreach (var name in member.Groups)
                {
                    if (groups[name].Remove(member) && groups[name].Count == 0)
                        groups.Remove(name);
                }
            }
        }
        return base.OnDisconnectedAsync(connection);
    }

    public override Task AddToGroupAsync(string connectionId, string groupName, CancellationToken cancellationToken = default)
    {
        var member = members[connectionId];
        lock (gate)
        {
            if (!groups.TryGetValue(groupName, out var group))
                groups[groupName] = group = [];
            if (group.Add(member))
                member.Groups.Add(groupName);
        }
        return Task.CompletedTask;
    }

    public override Task SendGroupAsync(string groupName, string methodName, object?[] args, CancellationToken cancellationToken = default)
    {
        List<Member> firstHeld = [];
        lock (gate)
        {
            if (!groups.TryGetValue(groupName, out var group))
                return Task.CompletedTask;

            var message = protocol.GetMessageBytes(new InvocationMessage(methodName, args));
            foreach (var member in group)
            {
                if (member.Held.Count == 0)
                    firstHeld.Add(member);
                member.Held.Add(message);
            }
        }
        if (firstHeld.Count > 0)
            _ = WriteLater(firstHeld);
        return Task.CompletedTask;
    }

    private async Task WriteLater(List<Member> due)
    {
        await Task.Delay(Hold);
        foreach (var member in due)
        {
            ArrayBufferWriter<byte> joined;
            lock (gate)
            {
                joined = new(member.Held.Sum(message => message.Length));
                foreach (var message in member.Held)
                    joined.Write(message.Span);
                member.Held.Clear();
            }
            await member.Connection.WriteAsync(new SerializedHubMessage([new SerializedMessage(protocol.Name, joined.WrittenMemory)]));
        }
    }

    private sealed class Member(HubConnectionContext connection)
    {
        public HubConnectionContext Connection { get; } = connection;
        public List<string> Groups { get; } = [];
        public List<ReadOnlyMemory<byte>> Held { get; } = [];
    }
}
