// One client instance per user, across all hubs.

using Microsoft.AspNetCore.SignalR;

namespace Peer;

public sealed class OneInstanceFilter : IHubFilter
{
    private readonly Lock gate = new();
    private readonly Dictionary<string, Seat> seats = [];

    public async Task OnConnectedAsync(HubLifetimeContext context, Func<HubLifetimeContext, Task> next)
    {
        var user = context.Context.UserIdentifier!;
        var instance = context.Context.GetHttpContext()!.Request.Headers["X-Client-Session-ID"].ToString();
        Seat? displaced = null;
        lock (gate)
        {
            if (!seats.TryGetValue(user, out var seat) || seat.Instance != instance)
            {
                displaced = seat;
                seats[user] = seat = new Seat(instance, []);
            }
            seat.Connections[context.Hub.GetType()] = new Connection(context.Context.ConnectionId, context.Hub.Clients.Caller);
        }

        if (displaced is not null)
            await Task.WhenAll(displaced.Connections.Values.Select(old => old.Client.SendAsync("DisconnectRequested")));
        await next(context);
    }

    public ValueTask<object?> InvokeMethodAsync(HubInvocationContext context, Func<HubInvocationContext, ValueTask<object?>> next)
    {
        lock (gate)
        {
            if (SeatOf(context.Context, context.Hub) is null)
                throw new HubException("State is not valid for this connection");
        }
        return next(context);
    }

    public Task OnDisconnectedAsync(HubLifetimeContext context, Exception? exception, Func<HubLifetimeContext, Exception?, Task> next)
    {
        lock (gate)
        {
            if (SeatOf(context.Context, context.Hub) is not { } seat)
                return Task.CompletedTask;

            seat.Connections.Remove(context.Hub.GetType());
            if (seat.Connections.Count == 0)
                seats.Remove(context.Context.UserIdentifier!);
        }
        return next(context, exception);
    }

    /// <summary>The caller's seat, if the caller still speaks for its user on this hub.</summary>
    private Seat? SeatOf(HubCallerContext caller, Hub hub) =>
        seats.TryGetValue(caller.UserIdentifier!, out var seat)
        && seat.Connections.GetValueOrDefault(hub.GetType())?.Id == caller.ConnectionId
            ? seat
            : null;

    private sealed record Seat(string Instance, Dictionary<Type, Connection> Connections);

    private sealed record Connection(string Id, IClientProxy Client);
}
