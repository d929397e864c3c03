// The server that oneseat is measured against: the same work, written the usual ASP.NET Core way.
// dotnet Peer.dll --urls http://127.0.0.1:0 --key public.pem --audience 5 [--world friends.json]

using Microsoft.AspNetCore.Http.Connections;
using Microsoft.AspNetCore.SignalR;
using Peer;

var builder = WebApplication.CreateSlimBuilder(args);
builder.Logging.ClearProviders();

// AddAuthentication would also start data protection, which bearer tokens do not use.
builder.Services.AddAuthenticationCore(options =>
{
    options.AddScheme<BearerHandler>("Bearer", displayName: null);
    options.DefaultScheme = "Bearer";
});
builder.Services.AddAuthorization();
builder.Services.AddSingleton<TokenVerifier>();
builder.Services.AddSingleton<OneInstanceFilter>();
builder.Services.AddSingleton<Plays>();
builder.Services.AddSingleton<Presences>();
builder.Services.AddSingleton<FriendLists>();
builder.Services.AddSignalR(options => options.AddFilter<OneInstanceFilter>());
builder.Services.AddSingleton<HubLifetimeManager<MetadataHub>, HeldGroups>();

var app = builder.Build();
Map<MultiplayerHub>("/multiplayer");
Map<MetadataHub>("/metadata");
Map<SpectatorHub>("/spectator");

await app.StartAsync();
Console.WriteLine($"listening on {app.Urls.Single()}");
await app.WaitForShutdownAsync();

void Map<THub>(string path) where THub : Hub =>
    app.MapHub<THub>(path, options => options.Transports = HttpTransportType.WebSockets)
        .RequireAuthorization();
