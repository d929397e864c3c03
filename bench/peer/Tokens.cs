// RS256 bearer tokens. The JwtBearer package is not in the shared framework; like it, this checks
// the signature on every request, and it does less besides.

using System.Buffers.Text;
using System.Security.Claims;
using System.Security.Cryptography;
using System.Text;
using System.Text.Json;
using Microsoft.AspNetCore.Authentication;

namespace Peer;

public sealed class TokenVerifier
{
    private readonly RSA key = RSA.Create();
    private readonly string? audience;

    public TokenVerifier(IConfiguration configuration)
    {
        key.ImportFromPem(File.ReadAllText(configuration["key"] ?? throw new ArgumentException("pass --key")));
        audience = configuration["audience"];
    }

    /// <summary>The user that a token speaks for, or null if it is not valid.</summary>
    public string? Verify(string token)
    {
        if (token.Split('.') is not [_, var payload, var signature] || !Base64Url.IsValid(signature))
            return null;

        var signed = Encoding.ASCII.GetBytes(token, 0, token.LastIndexOf('.'));
        if (!key.VerifyData(signed, Base64Url.DecodeFromChars(signature), HashAlgorithmName.SHA256, RSASignaturePadding.Pkcs1))
            return null;

        var claims = JsonSerializer.Deserialize<Claims>(Base64Url.DecodeFromChars(payload), JsonSerializerOptions.Web);
        var now = DateTimeOffset.UtcNow.ToUnixTimeSeconds();
        return claims is not null && claims.Aud == audience && claims.Nbf <= now && now < claims.Exp ? claims.Sub : null;
    }

    private sealed record Claims(string Sub, string Aud, double Nbf, double Exp);
}

public sealed class BearerHandler(TokenVerifier verifier) : IAuthenticationHandler
{
    private const string Prefix = "Bearer ";
    private HttpContext context = null!;
    private AuthenticateResult? result;

    public Task InitializeAsync(AuthenticationScheme scheme, HttpContext context)
    {
        this.context = context;
        return Task.CompletedTask;
    }

    // A handler lives for one request, which pays for one signature however often it is asked.
    public Task<AuthenticateResult> AuthenticateAsync() => Task.FromResult(result ??= Authenticate());

    public Task ChallengeAsync(AuthenticationProperties? properties) => Refuse(StatusCodes.Status401Unauthorized);

    public Task ForbidAsync(AuthenticationProperties? properties) => Refuse(StatusCodes.Status403Forbidden);

    private AuthenticateResult Authenticate()
    {
        var header = context.Request.Headers.Authorization.ToString();
        if (!header.StartsWith(Prefix, StringComparison.Ordinal) || verifier.Verify(header[Prefix.Length..]) is not { } user)
            return AuthenticateResult.Fail("no valid bearer token");

        var identity = new ClaimsIdentity([new Claim(ClaimTypes.NameIdentifier, user)], "Bearer");
        return AuthenticateResult.Success(new AuthenticationTicket(new ClaimsPrincipal(identity), "Bearer"));
    }

    private Task Refuse(int status)
    {
        context.Response.StatusCode = status;
        return Task.CompletedTask;
    }
}
